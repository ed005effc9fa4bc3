import { deleteResource, encodePath, getJson, patchJson } from "../shared/api.js";
import { promptForCamera } from "../shared/camera-form.js";
import { CameraStatus, STATE_POLL_INTERVAL_MS } from "../shared/camera-status.js";
import { TrackList } from "../shared/camera-tracks.js";
import { confirmAction } from "../shared/dialogs.js";
import {
  createActionBar,
  createButton,
  createHeading,
  createLink,
  createMutedText,
  h,
  rerenderPage,
  showToast,
  sleepUntilVisible,
} from "../shared/dom.js";
import { RESULT_LIFETIME_MS, STALL_MESSAGE } from "../shared/identify-loop.js";
import {
  fetchLivenessMode,
  formatLivenessMode,
  markUnconfirmedFaces,
  ModelNotice,
} from "../shared/liveness.js";
import { decodeBase64Picture, drawPicture } from "../shared/picture.js";
import { promptForRegion, renderRegion } from "../shared/region-editor.js";
import { formatFaceName, formatFaceSummary } from "../shared/results.js";
import { Viewer } from "../shared/viewer.js";

const MIN_FRAME_DELAY_MS = 100;
const REQUEST_TIMEOUT_MS = 10_000;
const CAPTIONS_BY_STATE = {
  connecting: "Connecting…",
  failed: "No picture. The server keeps trying.",
  disabled: "This camera is disabled.",
};

/** Returns the camera's view in the form of a photo. */
async function fetchView(path, signal) {
  const { image, width, height, tracks, notice } = await getJson(`${path}/view`, {}, signal);
  const faces = tracks.map((track) => ({ ...track, track_id: track.id }));
  faces.sort((a, b) => a.box.x - b.box.x);
  const picture = await decodeBase64Picture(image);
  return { picture, detection: { image: { width, height }, faces, notice } };
}

export async function renderCameraPage({ parameter, signal }) {
  const path = encodePath`cameras/${parameter}`;
  let camera = await getJson(path, {}, signal);
  const livenessMode = await fetchLivenessMode(camera);
  const requiresLive = livenessMode === "require_live";
  let picture = null; // the displayed frame
  let expiryTimer;
  const viewer = new Viewer(CAPTIONS_BY_STATE.connecting);
  const status = new CameraStatus(camera);
  const modelNotice = new ModelNotice();
  const trackList = new TrackList(camera.id);

  function showView(photo) {
    const { detection } = photo;
    ({ picture } = photo);
    markUnconfirmedFaces(detection.faces, requiresLive);
    modelNotice.showText(detection.notice);
    viewer.showPicture(picture);
    if (camera.region) picture.after(renderRegion(camera.region));
    viewer.showFaceBoxes(detection, { renderLabel: (face) => h("bdi", {}, formatFaceName(face)) });
    const { faces } = detection;
    viewer.setCaption(faces.length ? formatFaceSummary(faces) : "Nobody in view");
    trackList.showFaces(photo);
    clearTimeout(expiryTimer);
    expiryTimer = setTimeout(hideNames, RESULT_LIFETIME_MS + getFrameDelayMs(), STALL_MESSAGE);
  }

  function hideNames(message) {
    clearTimeout(expiryTimer);
    viewer.showFaceBoxes({ faces: [] });
    viewer.showError(message);
    trackList.showFaces(null);
  }

  function showState() {
    clearTimeout(expiryTimer);
    picture = null;
    viewer.showPlaceholder(CAPTIONS_BY_STATE[camera.state]);
    trackList.showFaces(null);
  }

  const getFrameDelayMs = () => Math.max(MIN_FRAME_DELAY_MS, 1000 / camera.fps);

  async function watchCamera() {
    let stateTime = performance.now();
    while (!signal.aborted) {
      const requestSignal = AbortSignal.any([signal, AbortSignal.timeout(REQUEST_TIMEOUT_MS)]);
      let delayMs = STATE_POLL_INTERVAL_MS;
      try {
        if (performance.now() - stateTime >= STATE_POLL_INTERVAL_MS) {
          status.showCamera((camera = await getJson(path, {}, requestSignal)));
          stateTime = performance.now();
        }
        if (camera.state === "running") {
          showView(await fetchView(path, requestSignal));
          delayMs = getFrameDelayMs();
        } else showState();
      } catch (error) {
        if (signal.aborted) break;
        if (error.code === "camera_not_found") return rerenderPage();
        if (error.code === "camera_not_running") showState();
        else hideNames(requestSignal.aborted ? STALL_MESSAGE : error.message);
      }
      await sleepUntilVisible(delayMs);
    }
    clearTimeout(expiryTimer);
  }

  async function editRegion() {
    if (!picture) return showToast("The region can be drawn once the camera has a picture.");
    const copy = Object.assign(drawPicture(picture), { ariaLabel: picture.ariaLabel });
    const saveRegion = (region) => patchJson(path, { region });
    camera = (await promptForRegion(copy, camera.region, saveRegion)) ?? camera;
  }

  async function editCamera() {
    if (await promptForCamera(camera)) rerenderPage();
  }

  const { enabled, name, url } = camera;

  async function toggleCamera() {
    await patchJson(path, { enabled: !enabled });
    rerenderPage();
  }

  async function deleteCamera() {
    const message = "Its URL and password are erased. Its events stay.";
    if (!(await confirmAction(`Delete ${name}?`, message, "Delete"))) return;
    await deleteResource(path);
    showToast("Camera deleted.");
    location.replace("#/cameras");
  }

  watchCamera();
  const settingsPanel = h(
    "div",
    { class: "card stack" },
    h("div", { class: "camera-status" }, h("h2", {}, "Status"), status.badge),
    status.notice,
    createMutedText(formatLivenessMode(livenessMode)),
    modelNotice.element,
    createActionBar(
      createButton("Region", editRegion),
      createButton("Edit", editCamera),
      createButton(enabled ? "Disable" : "Enable", toggleCamera),
      createButton("Delete", deleteCamera, { class: "danger" }),
      createLink(encodePath`calibration/${name}`, "Calibrate liveness", { class: "button" }),
    ),
  );
  const panels = [viewer.element, settingsPanel, trackList.element];
  return [
    createLink("cameras", "← All cameras", { class: "back-link" }),
    createHeading(h("bdi", {}, name), h("code", {}, url)),
    h("div", { class: "capture-layout camera-layout" }, panels),
  ];
}
