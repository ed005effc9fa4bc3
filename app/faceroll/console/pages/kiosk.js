import { createInsecureContextNotice, isCameraSupported, openCamera } from "../shared/capture.js";
import {
  createEmptyState,
  createHeading,
  createLink,
  createNotice,
  h,
  setChildren,
  sleep,
} from "../shared/dom.js";
import { runIdentifyLoop } from "../shared/identify-loop.js";
import { fetchLivenessMode, isSpoof, markUnconfirmedFaces, ModelNotice } from "../shared/liveness.js";
import { hasRole, session } from "../shared/session.js";

const FRAME_DELAY_MS = 150;
const CAMERA_RETRY_DELAY_MS = 5000;
const IDLE_TEXT = "Look at the camera";
const SPOOF_TEXT = "Photos and screens are not accepted";
const UNCONFIRMED_TEXT = "Come closer, in good light";
// Replaces the server's notice, which would tell any visitor that photos are not rejected.
const SETUP_TEXT = "The server’s setup is incomplete. Tell its administrator.";

function getPrompt(face) {
  if (face && isSpoof(face)) return SPOOF_TEXT;
  return face?.isUnconfirmed ? UNCONFIRMED_TEXT : IDLE_TEXT;
}

function renderSetupInstructions() {
  const text =
    "Anyone at a kiosk can use its key. Create an identify key with a source, " +
    "and sign in with it on the kiosk’s device.";
  const link = hasRole("admin") && createLink("keys", "Keys", { class: "button primary" });
  return [
    createHeading("Kiosk", "Greets each person by name, and records the visit."),
    createEmptyState("A kiosk needs an identify key", text, link),
  ];
}

/** The browser releases a wake lock whenever the tab is hidden. */
function keepScreenOn(signal) {
  async function requestWakeLock() {
    const lock = await navigator.wakeLock?.request("screen").catch(() => null);
    if (signal.aborted) lock?.release();
    else signal.addEventListener("abort", () => lock?.release());
  }
  document.addEventListener("visibilitychange", requestWakeLock, { signal });
  requestWakeLock();
}

export async function renderKioskPage({ signal: pageSignal }) {
  if (hasRole("enroll")) return renderSetupInstructions();
  if (!isCameraSupported) return [createHeading("Kiosk"), createInsecureContextNotice()];
  const requiresLive = (await fetchLivenessMode()) === "require_live";
  pageSignal.throwIfAborted();
  const heading = h("h1", { "aria-live": "polite" }, IDLE_TEXT);
  const viewport = h("div", { class: "kiosk-viewport" });
  const errorLabel = h("p", { class: "notice error", role: "alert", hidden: true });
  const unrecordedNotice =
    !session.principal.source &&
    createNotice("This key has no source, so visits are not recorded.", "warning");
  const modelNotice = new ModelNotice();
  const notices = [errorLabel, modelNotice.element, unrecordedNotice];
  const kiosk = h("div", { class: "kiosk" }, heading, viewport, notices);

  /** Writes only changes, because a screen reader announces every write to a live region. */
  function updateDisplay({ face, errorMessage = "" }) {
    const name = face?.person?.name;
    const content = name ? ["Hello, ", h("bdi", {}, name)] : [getPrompt(face)];
    if (h("p", {}, content).textContent !== heading.textContent) setChildren(heading, content);
    kiosk.classList.toggle("greeting", Boolean(name));
    if (errorLabel.textContent !== errorMessage) errorLabel.textContent = errorMessage;
    errorLabel.hidden = !errorMessage;
  }

  function showDetection({ detection: { faces, notice } }) {
    markUnconfirmedFaces(faces, requiresLive);
    modelNotice.showText(notice && SETUP_TEXT);
    // Only the largest face is greeted: a stranger must not see the name of someone behind them.
    updateDisplay({ face: faces[0] });
  }

  async function runCamera(signal) {
    const video = await openCamera(signal);
    setChildren(viewport, video);
    await runIdentifyLoop(video, {
      getLiveness: () => "reject_spoof",
      frameDelayMs: FRAME_DELAY_MS,
      onResult: showDetection,
      onExpiry: (errorMessage) => updateDisplay({ errorMessage }),
      signal,
    });
  }

  /** A kiosk is unattended, so it reopens a camera that failed or was disconnected. */
  async function runCameraWithRetry() {
    while (!pageSignal.aborted) {
      const controller = new AbortController();
      await runCamera(AbortSignal.any([pageSignal, controller.signal])).catch((error) => {
        viewport.replaceChildren();
        updateDisplay({ errorMessage: error.message.replace(", or use a photo", "") });
      });
      controller.abort();
      await sleep(CAMERA_RETRY_DELAY_MS);
    }
  }

  keepScreenOn(pageSignal);
  runCameraWithRetry();
  return kiosk;
}
