// Image sources: the webcam, the file picker, drag and drop, and the clipboard.

import { createButton, createNotice, h, showError } from "./dom.js";
import { drawPicture, encodeJpeg } from "./picture.js";

const MAX_FRAME_SIDE_PX = 640;
const IMAGE_FILE_TYPES = "image/*,.heic,.heif";
const MEDIA_FILE_TYPES = `${IMAGE_FILE_TYPES},video/*,.mkv,.avi`;
const CAMERA_ERROR_MESSAGES = {
  NotAllowedError: "The camera is blocked. Allow it in the address bar, or use a photo.",
  NotFoundError: "No camera was found. Connect one, or use a photo.",
  NotReadableError: "Another program is using the camera. Close it and try again.",
};

// Browsers expose getUserMedia only in a secure context.
export const isCameraSupported = isSecureContext;

export const createInsecureContextNotice = () =>
  createNotice(
    "Browsers block the live camera on plain-HTTP addresses. Open this page over HTTPS or " +
      "on localhost, or take a photo with your phone.",
    "warning",
  );

async function openStream(signal) {
  const constraints = { video: { facingMode: "user", width: { ideal: MAX_FRAME_SIDE_PX } } };
  const stream = await navigator.mediaDevices.getUserMedia(constraints).catch((error) => {
    const message = CAMERA_ERROR_MESSAGES[error.name];
    throw new Error(message ?? `The camera did not start: ${error.message}`);
  });
  const stopStream = () => stream.getTracks().forEach((track) => track.stop());
  if (signal.aborted) stopStream(); // aborted while the permission prompt was open
  signal.addEventListener("abort", stopStream);
  return stream;
}

/** Returns a playing <video> of the webcam. Aborting `signal` stops the stream. */
export async function openCamera(signal) {
  // getUserMedia takes no signal, and stays pending while the permission prompt is open.
  const aborted = new Promise((resolve) => signal.addEventListener("abort", resolve));
  const stream = await Promise.race([openStream(signal), aborted]);
  signal.throwIfAborted();
  const video = h("video", { playsinline: true, "aria-hidden": "true" });
  Object.assign(video, { muted: true, srcObject: stream });
  await video.play();
  return video;
}

/** Returns the current frame, at most MAX_FRAME_SIDE_PX, as a `picture` and a JPEG `image`. */
export async function captureFrame(video) {
  const size = [video.videoWidth, video.videoHeight];
  const scale = Math.min(1, MAX_FRAME_SIDE_PX / Math.max(...size));
  const picture = drawPicture(video, ...size.map((length) => Math.round(length * scale)));
  return { picture, image: await encodeJpeg(picture), isMirrored: true };
}

function createFilePicker(label, onFiles, props) {
  const input = h("input", { type: "file", accept: IMAGE_FILE_TYPES, hidden: true, ...props });
  input.addEventListener("change", () => {
    onFiles(input.files);
    input.value = ""; // otherwise selecting the same file again fires no change event
  });
  return [createButton(label, () => input.click(), { class: props.capture && "primary" }), input];
}

/** Returns the file picker buttons, and handles drop and paste events until `signal` aborts. */
export function createFileInput(onImages, { multiple, acceptsVideo, signal }) {
  const handleFiles = (files) => files.length && onImages([...files]).catch(showError);
  const addListener = (type, listener) => document.addEventListener(type, listener, { signal });
  const setDragOver = (isDragOver) => document.body.classList.toggle("drag-over", isDragOver);

  addListener("paste", (event) => handleFiles(event.clipboardData.files));
  addListener("dragover", (event) => {
    event.preventDefault();
    setDragOver(true);
  });
  addListener("dragleave", () => setDragOver(false));
  addListener("drop", (event) => {
    event.preventDefault();
    setDragOver(false);
    handleFiles(event.dataTransfer.files);
  });
  return [
    // The `capture` attribute opens a phone's camera app, and needs no secure context.
    !isCameraSupported && createFilePicker("Take a photo", handleFiles, { capture: "user" }),
    acceptsVideo
      ? createFilePicker("Choose a file", handleFiles, { accept: MEDIA_FILE_TYPES })
      : createFilePicker(multiple ? "Choose photos" : "Choose a photo", handleFiles, { multiple }),
  ];
}
