import { identifyImage, identifyVideo } from "../shared/api.js";
import {
  captureFrame,
  createFileInput,
  createInsecureContextNotice,
  isCameraSupported,
  openCamera,
} from "../shared/capture.js";
import {
  createActionBar,
  createButton,
  createCheckboxField,
  createHeading,
  createLink,
  createMutedText,
  h,
  setChildren,
  showToast,
} from "../shared/dom.js";
import { MAX_SMALL_GROUP_SIZE } from "../shared/face-labels.js";
import { runIdentifyLoop } from "../shared/identify-loop.js";
import { fetchLivenessMode, markUnconfirmedFaces, ModelNotice } from "../shared/liveness.js";
import { fetchPicture } from "../shared/picture.js";
import {
  formatFaceSummary,
  renderFaceLabel,
  renderFaceResult,
  renderTrackedFace,
} from "../shared/results.js";
import { hasRole, session } from "../shared/session.js";
import { isVideoFile, loadVideoFile, showVideoResults } from "../shared/video-results.js";
import { Viewer } from "../shared/viewer.js";

const FRAME_DELAY_MS = 30;
const LIVENESS_CHECKBOX_LABEL = "Reject photos and screens on camera";
const VIDEO_TOO_LARGE_MESSAGE =
  "The video is too large or too long to upload. Use the command “faceroll identify”.";

export async function renderIdentifyPage({ parameter, signal: pageSignal }) {
  const minimumMode = await fetchLivenessMode();
  const requiresLive = minimumMode === "require_live";
  pageSignal.throwIfAborted();
  const modelNotice = new ModelNotice();
  const livenessCheckbox = h("input", {
    type: "checkbox",
    checked: true,
    disabled: minimumMode !== "off", // a request cannot loosen it
  });
  const getCameraLiveness = () => (livenessCheckbox.checked ? "reject_spoof" : "off");
  const viewer = new Viewer("Drop or paste a photo or a video here");
  const resultList = h("ul", { class: "stack" });
  const cameraButton = createButton("Start the camera", toggleCamera, { class: "primary" });
  let taskController = new AbortController();
  let liveState = null; // while the camera is on: its `video`, and the labeled `photo` if any
  pageSignal.addEventListener("abort", () => taskController.abort());

  function resetPage() {
    taskController.abort();
    liveState = null;
    cameraButton.textContent = "Start the camera";
    viewer.showPlaceholder();
    resultList.replaceChildren();
    modelNotice.showText(null);
  }

  /** Aborts the current task, runs `task(signal)`, and shows its error in the viewer. */
  async function runTask(task) {
    resetPage();
    const { signal } = (taskController = new AbortController());
    try {
      await task(signal);
    } catch (error) {
      if (signal.aborted) return;
      resetPage();
      viewer.showError(error.message);
    }
  }

  function showResults(photo, isStill = false) {
    const { detection } = photo;
    const { faces } = detection;
    markUnconfirmedFaces(faces, requiresLive);
    modelNotice.showText(detection.notice);
    const renderCard = isStill ? renderFaceResult : renderTrackedFace;
    const cards = faces.map((_, index) => renderCard(photo, index));
    viewer.showFaceBoxes(detection, {
      renderLabel: (face, index) => renderFaceLabel(face, index, detection),
      onSelect: isStill && ((index) => cards[index].focus()),
    });
    for (const [index, card] of cards.entries()) viewer.linkToFaceBox(card, index);
    viewer.setCaption(formatFaceSummary(faces));
    const isGroup = faces.length > MAX_SMALL_GROUP_SIZE;
    const isMatch = (card) => card.matches(".match");
    setChildren(resultList, isGroup ? cards.toSorted((a, b) => isMatch(b) - isMatch(a)) : cards);
  }

  async function identifyFromCamera(signal) {
    const video = await openCamera(signal);
    viewer.showVideo(video);
    viewer.setCaption("Looking…");
    viewer.scrollIntoView();
    liveState = { video };
    cameraButton.textContent = "Freeze";
    function onResult(photo) {
      liveState = { video, photo };
      showResults(photo);
    }
    function onExpiry(message) {
      liveState = { video };
      viewer.showFaceBoxes({ faces: [] });
      resultList.replaceChildren();
      viewer.showError(message);
    }
    const options = { getLiveness: getCameraLiveness, frameDelayMs: FRAME_DELAY_MS, signal };
    await runIdentifyLoop(video, { ...options, onResult, onExpiry });
  }

  async function identifyPhoto(photo, signal, liveness) {
    viewer.setCaption("Looking…");
    photo.picture ??= await fetchPicture(photo.image, signal);
    viewer.showPicture(photo.picture, photo.isMirrored);
    viewer.scrollIntoView();
    // A frozen frame is identified again: its tracks have no candidates, nor enroll's face indices.
    photo.detection = await identifyImage(photo.image, liveness, signal);
    signal.throwIfAborted();
    showResults(photo, true);
    viewer.scrollIntoView(); // the new cards can make the browser restore an earlier scroll offset
  }

  async function identifyVideoFile(file, signal) {
    viewer.setCaption("Looking through the video…");
    const player = await loadVideoFile(file, signal);
    signal.throwIfAborted();
    if (player) viewer.showVideo(player, false);
    viewer.scrollIntoView();
    const result = await identifyVideo(file, signal).catch((error) => {
      if (error.problem?.status === 413) error.message = VIDEO_TOO_LARGE_MESSAGE;
      throw error;
    });
    signal.throwIfAborted();
    markUnconfirmedFaces(result.tracks, requiresLive);
    modelNotice.showText(result.notice);
    setChildren(resultList, showVideoResults(viewer, player, result, signal));
  }

  // Does not await the task, because the button ignores clicks until this function returns.
  async function toggleCamera() {
    const photo = liveState && (liveState.photo ?? (await captureFrame(liveState.video)));
    const identifyFrozenFrame = (signal) => identifyPhoto(photo, signal, getCameraLiveness());
    runTask(photo ? identifyFrozenFrame : identifyFromCamera);
  }

  function handleFiles([file, ...otherFiles]) {
    if (otherFiles.length) showToast("Only the first file is identified.");
    if (isVideoFile(file)) return runTask((signal) => identifyVideoFile(file, signal));
    return runTask((signal) => identifyPhoto({ image: file }, signal));
  }

  if (parameter === "live" && isCameraSupported) runTask(identifyFromCamera);
  const fileInput = createFileInput(handleFiles, { acceptsVideo: true, signal: pageSignal });
  const canEnrollFromCamera = isCameraSupported && hasRole("enroll");
  const sourcePanel = h(
    "div",
    { class: "card stack" },
    createActionBar(isCameraSupported && cameraButton, fileInput),
    isCameraSupported && createCheckboxField(LIVENESS_CHECKBOX_LABEL, livenessCheckbox),
    modelNotice.element,
    !isCameraSupported && createInsecureContextNotice(),
    canEnrollFromCamera && createMutedText("Freeze the camera to add a face to someone."),
  );
  const { source } = session.principal;
  const storageText = source ? `Each visit is recorded as ${source}.` : "Nothing is stored.";
  const subtitle = `See who is in a photo, in a video or in front of the camera. ${storageText}`;
  const kioskLink = !hasRole("enroll") && createLink("kiosk", "Kiosk view", { class: "button" });
  return [
    createHeading("Identify", subtitle, kioskLink),
    h("div", { class: "capture-layout" }, sourcePanel, viewer.element, resultList),
  ];
}
