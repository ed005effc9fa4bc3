// Guides the user through the liveness calibration of the source `#/calibration/SOURCE`.

import { getAllItems, postForm } from "../shared/api.js";
import {
  captureExamples,
  openCameraSource,
  openWebcamSource,
} from "../shared/calibration-capture.js";
import { renderCalibrationReport } from "../shared/calibration-report.js";
import { createInsecureContextNotice, isCameraSupported } from "../shared/capture.js";
import {
  createActionBar,
  createButton,
  createHeading,
  createLink,
  createMutedText,
  h,
  rerenderPage,
  setChildren,
} from "../shared/dom.js";
import { Viewer } from "../shared/viewer.js";

const STEPS = [
  {
    field: "live",
    title: "Show your face",
    instruction: "Stand where people will. Turn your head slowly, and move nearer and farther.",
  },
  {
    field: "attack",
    title: "Show a printed photo",
    instruction: "Hold up a print of a face, and tilt it slowly. Keep your own face out of view.",
  },
  {
    field: "attack",
    title: "Show a phone screen",
    instruction: "Hold up a face on a phone, and tilt it slowly. Keep your own face out of view.",
  },
];
const ERROR_MESSAGES = {
  no_face: "The face was too small, blurred or cut off in every frame. Come closer, in good light.",
  models_missing: "The liveness models are missing. Run “faceroll models fetch” on the server.",
  forbidden: "Your key has a source of its own, and can calibrate only that one.",
};
const PRIMARY_PROPS = { class: "primary" };

const renderError = (message) => h("p", { class: "notice error", role: "alert" }, message);

const formatStepTitle = (index) => `${index + 1} of ${STEPS.length}: ${STEPS[index].title}`;

/** A malformed escape in a typed URL is kept as it is. */
function decodeSource(parameter = "") {
  try {
    return decodeURIComponent(parameter);
  } catch {
    return parameter;
  }
}

export async function renderCalibrationPage({ parameter, signal: pageSignal }) {
  const source = decodeSource(parameter);
  const [cameras, calibrations] = await Promise.all([
    getAllItems("cameras", {}, pageSignal),
    getAllItems("admin/liveness", {}, pageSignal),
  ]);
  const camera = cameras.find(({ name }) => name === source);
  const hasLiveExamples = calibrations.some((item) => item.source === source && item.live_count);
  const viewer = new Viewer("Opening the camera…");
  const panel = h("div", { class: "card stack" });
  const imagesByStep = STEPS.map(() => []);
  const cameraController = new AbortController();
  const cameraSignal = AbortSignal.any([pageSignal, cameraController.signal]);
  let frameSource;

  function showPanel(title, content, ...controls) {
    const heading = h("h2", { tabindex: -1 }, title);
    setChildren(panel, heading, content, createActionBar(controls));
    heading.focus({ preventScroll: true });
  }

  function showStep(index, errorMessage) {
    if (index === STEPS.length) return submitExamples();
    const { field, title, instruction } = STEPS[index];
    viewer.setCaption(title);
    showPanel(
      formatStepTitle(index),
      [createMutedText(instruction), errorMessage && renderError(errorMessage)],
      createButton("Start", () => captureStep(index), PRIMARY_PROPS),
      (field === "attack" || hasLiveExamples) && createButton("Skip", () => showStep(index + 1)),
    );
  }

  async function captureStep(index) {
    const controller = new AbortController();
    const signal = AbortSignal.any([cameraSignal, controller.signal]);
    const stopButton = createButton("Stop", () => controller.abort());
    showPanel(formatStepTitle(index), createMutedText(STEPS[index].instruction), stopButton);
    viewer.scrollIntoView();
    try {
      imagesByStep[index] = await captureExamples(frameSource, viewer, signal);
      showStep(index + 1);
    } catch (error) {
      showStep(index, !signal.aborted && error.message);
    }
    if (!pageSignal.aborted) panel.scrollIntoView({ block: "nearest" });
  }

  async function submitExamples() {
    if (!imagesByStep.flat().length) return showStep(0, "Every step was skipped. Capture one.");
    const body = new FormData();
    body.append("source", source);
    for (const [index, { field }] of STEPS.entries())
      for (const image of imagesByStep[index]) body.append(field, image, "camera.jpg");
    viewer.setCaption("Calibrating…");
    showPanel("Calibrating…", h("progress", { "aria-label": "Calibrating" }));
    try {
      const report = await postForm("admin/liveness/calibrate", body);
      showPanel(
        "Result",
        renderCalibrationReport(report),
        createLink("liveness", "Done", { class: "button primary" }),
        createButton("Add more examples", rerenderPage),
      );
      cameraController.abort();
      viewer.element.hidden = true;
    } catch (error) {
      viewer.setCaption("Not calibrated");
      showPanel(
        "Not calibrated",
        renderError(ERROR_MESSAGES[error.code] ?? error.message),
        createButton("Start over", rerenderPage, PRIMARY_PROPS),
        error.code !== "no_face" && createButton("Send again", submitExamples),
      );
    }
  }

  async function startCalibration() {
    showPanel("Opening the camera…");
    try {
      frameSource = camera
        ? await openCameraSource(camera, viewer, cameraSignal)
        : await openWebcamSource(viewer, cameraSignal);
      showStep(0);
    } catch (error) {
      viewer.showPlaceholder("No picture");
      const message = error.message.replace(", or use a photo", "");
      const retryButton = createButton("Try again", startCalibration, PRIMARY_PROPS);
      showPanel("The camera did not open", renderError(message), retryButton);
    }
  }

  const canCapture = camera || isCameraSupported;
  if (canCapture) startCalibration();
  const origin = camera ? "the network camera" : "this device’s webcam";
  return [
    createLink("liveness", "← All calibrations", { class: "back-link" }),
    createHeading(
      ["Calibrate ", h("bdi", {}, source)],
      `The frames come from ${origin}, and are never stored.`,
    ),
    canCapture
      ? h("div", { class: "capture-layout calibration-layout" }, panel, viewer.element)
      : createInsecureContextNotice(),
  ];
}
