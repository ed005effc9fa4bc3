// Captures one person's face in several poses from the camera.

import { detectFaces, postImage } from "./api.js";
import { captureFrame, openCamera } from "./capture.js";
import { sleep } from "./dom.js";
import { promptForFace } from "./face-picker.js";
import { isSameFace } from "./liveness.js";
import { drawPicture, encodeJpeg } from "./picture.js";

const POSES = ["Look at the camera", "Turn a little to your left", "Turn a little to your right"];
const POSE_DELAY_MS = 1600;
const MAX_ATTEMPTS_PER_POSE = 6;

export const POSE_COUNT = POSES.length;

/** Returns the frame as a JPEG in which every face but `faceIndex` is masked. */
function isolateFace({ picture, detection: { faces } }, faceIndex) {
  const canvas = drawPicture(picture);
  const context = canvas.getContext("2d");
  const toRect = ({ box }) => [box.x, box.y, box.width, box.height];
  for (const face of faces) context.fillRect(...toRect(face));
  const selectedRect = toRect(faces[faceIndex]);
  context.drawImage(picture, ...selectedRect, ...selectedRect);
  return encodeJpeg(canvas);
}

/** Returns the index of the face of `photo` that best matches the image `reference`, or null. */
async function findMatchingFace(photo, reference, signal) {
  let best = { faceIndex: null, score: -Infinity };
  for (const faceIndex of photo.detection.faces.keys()) {
    const image = await isolateFace(photo, faceIndex);
    try {
      const verification = await postImage("verify", image, { reference }, signal);
      const { score } = verification;
      if (isSameFace(verification) && score > best.score) best = { faceIndex, score };
    } catch (error) {
      if (error.code !== "no_face") throw error;
    }
  }
  return best.faceIndex;
}

/**
 * Returns a `{ photo, faceIndex }` for each captured pose. The first pose is required, and is the
 * reference that the others must match, so that a bystander is never captured.
 */
export async function capturePoses(viewer, signal) {
  viewer.setCaption("Allow the camera if your browser asks");
  const video = await openCamera(signal);
  let reference;

  async function showVideo() {
    viewer.showVideo(video);
    viewer.scrollIntoView();
    await video.play(); // a video pauses when it is removed from the document
  }

  async function selectFace(photo) {
    if (reference) return findMatchingFace(photo, reference, signal);
    if (photo.detection.faces.length === 1) return 0;
    const faceIndex = await promptForFace(viewer, photo, signal);
    await showVideo();
    return faceIndex;
  }

  async function capturePose(instruction) {
    let hint = "";
    for (let attempt = 0; attempt < MAX_ATTEMPTS_PER_POSE; attempt++) {
      signal.throwIfAborted();
      viewer.setCaption(hint + instruction);
      await sleep(POSE_DELAY_MS);
      signal.throwIfAborted();
      const photo = await captureFrame(video);
      photo.detection = await detectFaces(photo.image, signal);
      const hasFace = photo.detection.faces.length > 0;
      const faceIndex = hasFace ? await selectFace(photo) : null;
      if (faceIndex !== null) return { photo, faceIndex };
      if (!hasFace) hint = "No face in view. ";
      else hint = reference ? "This face does not match the first photo. " : "";
    }
  }

  await showVideo();
  const captures = [];
  for (const [index, pose] of POSES.entries()) {
    const capture = await capturePose(`${pose} (${index + 1} of ${POSE_COUNT})`);
    if (capture) captures.push(capture);
    else if (index === 0) throw new Error("No face was found. Face the camera in good light.");
    reference ??= await isolateFace(capture.photo, capture.faceIndex);
  }
  return captures;
}
