// A picture is a canvas with the pixels that the server analyzed, possibly downscaled.

import { sendRequest } from "./api.js";
import { h } from "./dom.js";

const JPEG_QUALITY = 0.9;
const THUMBNAIL_SIDE_PX = 160;
const THUMBNAIL_SCALE = 1.25; // relative to the longer side of the face box

export function drawPicture(source, width = source.width, height = source.height) {
  const canvas = h("canvas", { width, height, role: "img", "aria-label": "Your photo" });
  canvas.getContext("2d").drawImage(source, 0, 0, width, height);
  return canvas;
}

export const encodeJpeg = (picture) =>
  new Promise((resolve) => picture.toBlob(resolve, "image/jpeg", JPEG_QUALITY));

export async function decodePicture(blob, label) {
  const bitmap = await createImageBitmap(blob);
  const picture = drawPicture(bitmap);
  bitmap.close();
  if (label) picture.ariaLabel = label;
  return picture;
}

/** Decodes a camera's JPEG. */
export const decodeBase64Picture = (base64) =>
  decodePicture(new Blob([Uint8Array.fromBase64(base64)]), "The camera’s picture");

/** The server decodes `image`: browsers lack HEIC and TIFF, and ignore a WebP's orientation. */
export async function fetchPicture(image, signal) {
  const body = new FormData();
  body.append("image", image);
  const response = await sendRequest("POST", "preview", { body, signal });
  const picture = await decodePicture(await response.blob());
  signal.throwIfAborted();
  return picture;
}

/** Returns a square crop of the face `faceIndex` of `photo`, a `{ picture, detection }`. */
export function createFaceThumbnail({ picture, detection }, faceIndex) {
  const { x, y, width, height } = detection.faces[faceIndex].box;
  const side = THUMBNAIL_SCALE * Math.max(width, height);
  const scale = picture.width / detection.image.width;
  const crop = [x + (width - side) / 2, y + (height - side) / 2, side, side].map((n) => n * scale);
  const size = { width: THUMBNAIL_SIDE_PX, height: THUMBNAIL_SIDE_PX };
  const canvas = h("canvas", { ...size, class: "face-thumbnail", "aria-hidden": "true" });
  canvas.getContext("2d").drawImage(picture, ...crop, 0, 0, size.width, size.height);
  return canvas;
}
