// The dialog that adds or edits a camera, with its connection test.

import { encodePath, patchJson, postJson } from "./api.js";
import { formatCameraError, SELF_SIGNED_LABEL } from "./camera-status.js";
import { showFormDialog } from "./dialogs.js";
import {
  addHint,
  createButton,
  createCheckboxField,
  createField,
  createNameInput,
  createNotice,
  h,
  setChildren,
} from "./dom.js";
import { MAX_SOURCE_LENGTH } from "./event-filters.js";
import { createDoorField } from "./liveness.js";
import { decodeBase64Picture } from "./picture.js";

const MAX_URL_LENGTH = 2000;
const NEW_URL_HINT = "An RTSP, MJPEG or snapshot URL. Its password is never shown again.";
const STORED_URL_HINT = "*** keeps the stored password, unless you change the host or port.";

/** Only `detail` says which rule a camera breaks. */
function throwWithDetail(error) {
  if (["invalid_request", "name_taken"].includes(error.code))
    error.message = error.problem.detail.replace(/^url\b/, "The URL").replace(/\burl\b/, "URL");
  throw error;
}

async function renderTestResult({ connected, error, width, height, codec, fps, image }) {
  if (!connected) return createNotice(formatCameraError(error), "error");
  const rate = fps && `${Math.round(fps)} frames a second`;
  const properties = [`${width} × ${height}`, codec?.toUpperCase(), rate].filter(Boolean);
  return [
    createNotice(`Connected: ${properties.join(", ")}`, "success"),
    h("div", { class: "camera-preview" }, await decodeBase64Picture(image)),
  ];
}

/** Only a new camera, which has no `value`, can leave it to the server's default. */
const createNumberInput = (value, props) =>
  h("input", { type: "number", value, required: Boolean(value), placeholder: "Default", ...props });

/** Adds a camera, or edits `camera`. Resolves to the saved camera, or to undefined. */
export function promptForCamera(camera) {
  // Not type="url", which rejects some passwords that the server accepts.
  const urlInput = createNameInput({
    value: camera?.url,
    maxlength: MAX_URL_LENGTH,
    inputmode: "url",
    autocapitalize: "off",
    spellcheck: "false",
    placeholder: "rtsp://user:password@192.168.1.20/stream",
  });
  const nameProps = { value: camera?.name, maxlength: MAX_SOURCE_LENGTH, pattern: ".*\\S.*" };
  const nameInput = createNameInput(nameProps);
  const fpsInput = createNumberInput(camera?.fps, { min: 1, max: 30, step: "any" });
  const sizeInput = createNumberInput(camera?.min_face_size, { min: 12, max: 2000 });
  const isSelfSigned = camera?.verify_tls === false;
  const selfSignedCheckbox = h("input", { type: "checkbox", checked: isSelfSigned });
  const door = createDoorField(camera?.liveness ?? "reject_spoof");
  const testPanel = h("div", { class: "stack", role: "status" });

  const getConnection = () => ({
    url: urlInput.value.trim(),
    verify_tls: !selfSignedCheckbox.checked,
  });

  async function testConnection() {
    if (!urlInput.reportValidity()) return;
    const pendingNotice = createNotice("Connecting…");
    setChildren(testPanel, pendingNotice);
    const content = await postJson("cameras/test", { ...getConnection(), camera_id: camera?.id })
      .catch(throwWithDetail)
      .then(renderTestResult)
      .catch((error) => createNotice(error.message, "error"));
    if (pendingNotice.isConnected) setChildren(testPanel, content); // else the URL was edited
  }

  function saveCamera() {
    const body = {
      ...getConnection(),
      name: nameInput.value.trim(),
      liveness: door.select.value,
      fps: fpsInput.valueAsNumber || undefined,
      min_face_size: sizeInput.valueAsNumber || undefined,
    };
    const request = camera
      ? patchJson(encodePath`cameras/${camera.id}`, body)
      : postJson("cameras", body);
    return request.catch(throwWithDetail);
  }

  for (const input of [urlInput, selfSignedCheckbox])
    input.addEventListener("input", () => testPanel.replaceChildren());
  const settings = h(
    "div",
    { class: "camera-settings" },
    addHint(createField("Frames a second", fpsInput), "More use more CPU."),
    addHint(createField("Smallest face", sizeInput), "In pixels, brow to chin."),
    createCheckboxField(SELF_SIGNED_LABEL, selfSignedCheckbox),
  );
  const disclosure = h("details", {}, h("summary", {}, "More settings"), settings);
  // The browser cannot report an invalid input inside a closed <details>.
  settings.addEventListener("invalid", () => (disclosure.open = true), { capture: true });
  const fields = [
    addHint(createField("URL", urlInput), camera ? STORED_URL_HINT : NEW_URL_HINT),
    createButton("Test the connection", testConnection),
    testPanel,
    addHint(createField("Name", nameInput), "For its events, such as front-door."),
    door.field,
    disclosure,
  ];
  const [title, submitLabel] = camera ? ["Edit the camera", "Save"] : ["Add a camera", "Add"];
  return showFormDialog(title, fields, submitLabel, saveCamera);
}
