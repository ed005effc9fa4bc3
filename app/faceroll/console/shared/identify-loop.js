// Sends webcam frames to the server's tracker continuously, and expires each result.

import { identifyFrame } from "./api.js";
import { captureFrame } from "./capture.js";
import { sleep, sleepUntilVisible } from "./dom.js";

const RETRY_DELAY_MS = 2000;
const FRAME_TIMEOUT_MS = 10_000;
// A result describes an earlier frame, and another person may since have taken that position.
// It expires this long after it arrived, or MAX_FRAME_AGE_MS after the capture if sooner.
export const RESULT_LIFETIME_MS = 1500;
const MAX_FRAME_AGE_MS = 4000;
export const STALL_MESSAGE = "The server is slow to answer. Names are hidden until it does.";

/**
 * Runs until `signal` aborts, with at most one request in flight. Calls `onResult(photo)` for each
 * current frame, and `onExpiry(message)` when the latest result must no longer be displayed.
 * `getLiveness()` returns a request's setting, which the key or the collection may make stricter.
 */
export async function runIdentifyLoop(video, options) {
  const { getLiveness, frameDelayMs, onResult, onExpiry, signal } = options;
  const stream = crypto.randomUUID();
  let expiryTimer = setTimeout(onExpiry, MAX_FRAME_AGE_MS, STALL_MESSAGE);
  signal.addEventListener("abort", () => clearTimeout(expiryTimer));

  while (!signal.aborted) {
    if (!video.srcObject.active) throw new Error("The camera was disconnected.");
    const timeoutSignal = AbortSignal.timeout(FRAME_TIMEOUT_MS);
    try {
      const deadline = performance.now() + MAX_FRAME_AGE_MS;
      const photo = await captureFrame(video);
      const requestSignal = AbortSignal.any([signal, timeoutSignal]);
      photo.detection = await identifyFrame(photo.image, stream, getLiveness(), requestSignal);
      signal.throwIfAborted();
      const lifetimeMs = Math.min(RESULT_LIFETIME_MS, deadline - performance.now());
      if (lifetimeMs > 0) {
        onResult(photo);
        clearTimeout(expiryTimer);
        expiryTimer = setTimeout(onExpiry, lifetimeMs, STALL_MESSAGE);
      }
    } catch (error) {
      if (signal.aborted) return;
      clearTimeout(expiryTimer);
      onExpiry(timeoutSignal.aborted ? STALL_MESSAGE : error.message);
      await sleep(RETRY_DELAY_MS);
    }
    await sleepUntilVisible(frameDelayMs);
  }
}
