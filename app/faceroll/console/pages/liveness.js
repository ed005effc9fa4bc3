import { deleteResource, encodePath, getAllItems } from "../shared/api.js";
import { renderCalibrationReport } from "../shared/calibration-report.js";
import { confirmAction, showFormDialog } from "../shared/dialogs.js";
import {
  addHint,
  createActionBar,
  createButton,
  createEmptyState,
  createField,
  createHeading,
  createLink,
  createNameInput,
  createSelect,
  h,
  rerenderPage,
  showToast,
} from "../shared/dom.js";
import { MAX_SOURCE_LENGTH } from "../shared/event-filters.js";
import { session } from "../shared/session.js";

const SOURCE_HINT = "The source of the key that this device signs in with, such as entrance.";

/** Resolves to a camera's name, or to the source under which the webcam is used. */
async function promptForSource() {
  const [cameras, keys] = await Promise.all([getAllItems("cameras"), getAllItems("admin/keys")]);
  const cameraOptions = cameras.map(({ name }) => [name, name]);
  const cameraSelect = createSelect([["", "This device’s webcam"], ...cameraOptions]);
  const keySources = keys
    .filter(({ collection }) => !collection || collection === session.collection.name)
    .flatMap(({ source }) => source ?? []);
  const suggestions = [...new Set(keySources)].map((value) => h("option", { value }));
  const sourceInput = createNameInput({
    value: session.principal.source,
    maxlength: MAX_SOURCE_LENGTH,
    pattern: ".*\\S.*",
    list: "key-sources",
  });
  const sourceField = addHint(createField("Source", sourceInput), SOURCE_HINT);
  cameraSelect.addEventListener("change", () => {
    sourceField.hidden = sourceInput.disabled = Boolean(cameraSelect.value);
  });
  const fields = [
    createField("Camera", cameraSelect),
    sourceField,
    h("datalist", { id: "key-sources" }, suggestions),
  ];
  const readSource = () => cameraSelect.value || sourceInput.value.trim();
  return showFormDialog("Calibrate a camera", fields, "Continue", readSource);
}

async function startCalibration() {
  const source = await promptForSource();
  if (source) location.assign(encodePath`#/calibration/${source}`);
}

function renderCalibration(calibration) {
  const { source } = calibration;

  async function deleteCalibration() {
    const message = "Its examples are erased, and the default applies again.";
    if (!(await confirmAction(`Delete the calibration of ${source}?`, message, "Delete"))) return;
    await deleteResource(encodePath`admin/liveness/${source}`);
    showToast("Calibration deleted.");
    rerenderPage();
  }

  const getProps = (label, className) => ({
    class: className,
    "aria-label": `${label}: ${source}`,
  });
  const addProps = getProps("Add examples", "button");
  return h(
    "li",
    { class: "card stack calibration" },
    h("h2", {}, h("bdi", {}, source)),
    renderCalibrationReport(calibration),
    createActionBar(
      createLink(encodePath`calibration/${source}`, "Add examples", addProps),
      createButton("Delete", deleteCalibration, getProps("Delete", "text-button danger")),
    ),
  );
}

export async function renderLivenessPage({ signal }) {
  const calibrations = await getAllItems("admin/liveness", {}, signal);
  const subtitle = "Teach each camera to tell a live face from a print or a screen.";
  const addButton = createButton("Calibrate a camera", startCalibration, { class: "primary" });
  const emptyText = "It takes about a minute. Bring a printed photo of a face, and a phone.";
  return [
    createHeading("Liveness", subtitle, addButton),
    calibrations.length
      ? h("ul", { class: "camera-grid calibration-list" }, calibrations.map(renderCalibration))
      : createEmptyState("Every camera uses the default", emptyText),
  ];
}
