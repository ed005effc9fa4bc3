// Captures the examples of a liveness calibration. The frames are held only in memory.

import { detectFaces, encodePath, sendRequest } from "./api.js";
import { captureFrame, openCamera } from "./capture.js";
import { sleep, sleepUntilVisible } from "./dom.js";
import { formatAdvice } from "./format.js";
import { decodePicture } from "./picture.js";

const FRAMES_PER_STEP = 12; // the three steps fit in one request, whose default limit is 50
const FRAME_DELAY_MS = 500; // frames that are closer in time are near duplicates
const MAX_CONSECUTIVE_REJECTIONS = 30;
const PREVIEW_DELAY_MS = 250;
const PREVIEW_SIDE_PX = 960;

/** A frame source shows its picture in a viewer, and `readFrame()` resolves to a JPEG. */
export async function openWebcamSource(viewer, signal) {
  const video = await openCamera(signal);
  viewer.showVideo(video);
  async function readFrame() {
    if (!video.srcObject.active) throw new Error("The camera was disconnected.");
    return (await captureFrame(video)).image;
  }
  return { readFrame, countdownSeconds: 3, frameDelayMs: FRAME_DELAY_MS };
}

/** The frames are full size, like those that the server judges. */
export async function openCameraSource(camera, viewer, signal) {
  async function fetchSnapshot(query) {
    const path = encodePath`cameras/${camera.id}/snapshot`;
    return (await sendRequest("GET", path, { query, signal })).blob();
  }
  async function updatePreview() {
    const image = await fetchSnapshot({ max_size: PREVIEW_SIDE_PX });
    const picture = await decodePicture(image, "The camera’s picture");
    if (!signal.aborted) viewer.showPicture(picture);
  }
  async function pollPreview() {
    while (!signal.aborted) {
      await sleepUntilVisible(Math.max(PREVIEW_DELAY_MS, 1000 / camera.fps));
      await updatePreview().catch(() => {}); // `readFrame` reports a lasting failure
    }
  }
  await updatePreview();
  pollPreview();
  const frameDelayMs = Math.max(FRAME_DELAY_MS, 1000 / camera.fps);
  return { readFrame: fetchSnapshot, countdownSeconds: 5, frameDelayMs };
}

/** Returns why a frame is no example, or "". A second face could get the wrong label. */
function getRejectionReason({ faces }) {
  if (!faces.length) return "No face is in view.";
  if (faces.length > 1) return "Only one face may be in view.";
  return formatAdvice(faces[0].quality.advice.filter((code) => code === "too small"));
}

/** Counts down, and resolves to FRAMES_PER_STEP JPEGs that each have one face. */
export async function captureExamples(frameSource, viewer, signal) {
  for (let seconds = frameSource.countdownSeconds; seconds > 0; seconds--) {
    viewer.setCaption(`Starting in ${seconds}…`);
    await sleep(1000);
    signal.throwIfAborted();
  }
  const images = [];
  let rejectionCount = 0;
  while (images.length < FRAMES_PER_STEP) {
    const image = await frameSource.readFrame();
    const reason = getRejectionReason(await detectFaces(image, signal));
    rejectionCount = reason ? rejectionCount + 1 : 0;
    if (rejectionCount >= MAX_CONSECUTIVE_REJECTIONS) throw new Error(`${reason} Try again.`);
    if (!reason) images.push(image);
    viewer.setCaption(reason || `Keep moving slowly: ${images.length} of ${FRAMES_PER_STEP}`);
    await sleep(frameSource.frameDelayMs);
    signal.throwIfAborted();
  }
  return images;
}
