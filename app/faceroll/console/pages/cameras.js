import { encodePath, getAllItems, sendRequest } from "../shared/api.js";
import { promptForCamera } from "../shared/camera-form.js";
import { CameraStatus, STATE_POLL_INTERVAL_MS } from "../shared/camera-status.js";
import {
  createButton,
  createEmptyState,
  createHeading,
  createLink,
  createMutedText,
  h,
  setChildren,
  sleepUntilVisible,
} from "../shared/dom.js";
import { formatLivenessMode } from "../shared/liveness.js";
import { decodePicture } from "../shared/picture.js";

const THUMBNAIL_SIDE_PX = 480;

async function addCamera() {
  const camera = await promptForCamera();
  if (camera) location.assign(`#/camera/${camera.id}`);
}

/** Returns the card's `element`, and `updateCard(camera)`. */
function createCameraCard(camera, signal) {
  const status = new CameraStatus(camera);
  const placeholder = h("div", { class: "placeholder" });
  const preview = h("div", { class: "camera-preview" }, placeholder);
  const title = h("h2", {}, createLink(`camera/${camera.id}`, h("bdi", {}, camera.name)));
  const livenessLabel = createMutedText();
  let displayedState;

  // Once for each change of state: on another replica, a snapshot connects to the camera.
  async function loadThumbnail() {
    const options = { query: { max_size: THUMBNAIL_SIDE_PX }, signal };
    const response = await sendRequest("GET", encodePath`cameras/${camera.id}/snapshot`, options);
    const picture = await decodePicture(await response.blob(), "The camera’s picture");
    if (displayedState === "running") setChildren(preview, picture);
  }

  function updateCard(currentCamera) {
    status.showCamera(currentCamera);
    livenessLabel.textContent = formatLivenessMode(currentCamera.liveness);
    if (currentCamera.state === displayedState) return;
    displayedState = currentCamera.state;
    if (displayedState === "running") loadThumbnail().catch(() => (displayedState = null));
    else setChildren(preview, placeholder);
  }

  updateCard(camera);
  const heading = h("div", { class: "camera-status" }, title, status.badge);
  const children = [preview, heading, livenessLabel, status.notice];
  const element = h("li", { class: "card stack camera" }, children);
  return { element, updateCard };
}

export async function renderCamerasPage({ signal }) {
  const cameras = await getAllItems("cameras", {}, signal);
  const cardsById = new Map(cameras.map((camera) => [camera.id, createCameraCard(camera, signal)]));
  const errorLabel = h("p", { class: "notice error", role: "alert", hidden: true });

  async function pollStates() {
    while (!signal.aborted) {
      await sleepUntilVisible(STATE_POLL_INTERVAL_MS);
      try {
        for (const camera of await getAllItems("cameras", {}, signal))
          cardsById.get(camera.id)?.updateCard(camera);
        errorLabel.hidden = true;
      } catch (error) {
        if (errorLabel.hidden) setChildren(errorLabel, error.message).hidden = false;
      }
    }
  }

  if (cameras.length) pollStates();
  const subtitle = "The server watches each camera, and records one event for each visit.";
  const addButton = createButton("Add a camera", addCamera, { class: "primary" });
  const cards = [...cardsById.values()].map((card) => card.element);
  return [
    createHeading("Cameras", subtitle, addButton),
    errorLabel,
    cameras.length
      ? h("ul", { class: "camera-grid" }, cards)
      : createEmptyState("No cameras yet", "You need its RTSP, MJPEG or snapshot URL."),
  ];
}
