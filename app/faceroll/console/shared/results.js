// Result cards for the responses of POST /v1/enroll and POST /v1/identify, and for tracks.

import { promptForPerson } from "./dialogs.js";
import {
  createButton,
  createMutedText,
  createNotice,
  createPersonLink,
  h,
  renderPersonName,
  setChildren,
  showToast,
} from "./dom.js";
import { enrollForPerson, enrollNewPerson, undoEnrollment } from "./enrollment.js";
import { createFaceChip } from "./face-chip.js";
import { MAX_SMALL_GROUP_SIZE } from "./face-labels.js";
import { DECISION_LABELS, formatAdvice, formatCount, formatPerson, formatScore } from "./format.js";
import {
  getWithheldReason,
  isSpoof,
  renderLivenessBadge,
  renderWithheldNotice,
  SPOOF_LABEL,
} from "./liveness.js";
import { createFaceThumbnail } from "./picture.js";
import { hasRole } from "./session.js";

function renderEnrollmentWarnings({ quality, looks_like, unlike_person }) {
  const duplicateLink = looks_like && createPersonLink(looks_like.person);
  return [
    quality.advice.length && formatAdvice(quality.advice),
    duplicateLink && ["It looks like ", duplicateLink, ", who is enrolled already."],
    unlike_person && "It resembles none of this person’s other photos.",
  ]
    .filter(Boolean)
    .map((message) => createNotice(message, "warning"));
}

function createUndoButton(enrollment, onUndo) {
  async function undo() {
    await undoEnrollment(enrollment);
    onUndo();
    showToast("Photo removed.");
  }
  // A duplicate stored nothing, so there is nothing to undo.
  return !enrollment.samples[0].duplicate && createButton("Undo", undo, { class: "text-button" });
}

export function renderEnrollmentResult(enrollment, onUndo) {
  const { person, samples } = enrollment;
  const [sample] = samples;
  const warnings = renderEnrollmentWarnings(sample);
  const status = sample.duplicate ? "Already enrolled" : warnings.length ? "Saved" : "Good photo";
  return h(
    "li",
    { class: "card row" },
    createFaceChip(sample.id),
    h("div", { class: "grow" }, createPersonLink(person), createMutedText(status)),
    createUndoButton(enrollment, onUndo),
    warnings,
  );
}

/** A low score from a poor view is no evidence that the person is a stranger. */
const isPoorView = ({ person, quality }) => !person && quality?.advice.length > 0;

/** A track is `uncertain` until its frames give enough evidence. */
const isUndecided = (face) => "track_id" in face && face.decision === "uncertain";

export function formatFaceName(face) {
  if (face.person) return formatPerson(face.person);
  if (isSpoof(face)) return SPOOF_LABEL;
  if (isPoorView(face)) return "Poor view";
  return isUndecided(face) ? "Checking…" : DECISION_LABELS[face.decision];
}

/** Says why `face` has no name, if liveness or a poor view is the cause. */
function renderFaceNotice(face) {
  if (getWithheldReason(face)) return renderWithheldNotice(face);
  if (!isPoorView(face)) return null;
  const message = `${formatAdvice(face.quality.advice)} This may still be someone who is enrolled.`;
  return createNotice(message, "warning");
}

export function formatFaceSummary(faces) {
  if (faces.length <= MAX_SMALL_GROUP_SIZE)
    return faces.map(formatFaceName).join(", ") || "No face found";
  const matchCount = faces.filter((face) => face.person).length;
  return `${formatCount(faces.length, "face")}, ${formatCount(matchCount, "match", "matches")}`;
}

export function renderFaceLabel(face, index, { faces }) {
  const name = h("bdi", {}, formatFaceName(face));
  return faces.length > 1 ? [`${index + 1}`, h("span", {}, " · ", name)] : name;
}

function renderFaceCard(photo, faceIndex, body) {
  const face = photo.detection.faces[faceIndex];
  const badge = face.person && h("span", { class: "badge" }, DECISION_LABELS.match);
  const name = h("h2", {}, renderFaceLabel(face, faceIndex, photo.detection));
  const title = h("div", {}, name, renderLivenessBadge(face));
  const thumbnail = createFaceThumbnail(photo, faceIndex);
  const header = h("div", { class: "face-heading" }, thumbnail, title, badge);
  return h("li", { class: `card stack face-result ${face.decision}`, tabindex: -1 }, header, body);
}

/** Renders one tracked face of a live frame. It has no buttons, which each frame would replace. */
export const renderTrackedFace = (photo, faceIndex) =>
  renderFaceCard(photo, faceIndex, renderFaceNotice(photo.detection.faces[faceIndex]));

/** Renders one face of `photo` with its candidates, and the buttons that enroll it. */
export function renderFaceResult(photo, faceIndex) {
  const { detection } = photo;
  const face = detection.faces[faceIndex];
  if (getWithheldReason(face)) return renderFaceCard(photo, faceIndex, renderFaceNotice(face));
  const capture = { photo, faceIndex };
  const canEnroll = hasRole("enroll");
  const body = h("div", { class: "stack" });

  const enrollFace = (person) =>
    person.id ? enrollForPerson(capture, person) : enrollNewPerson(capture, person);

  function showEnrollment(enrollment) {
    const [sample] = enrollment.samples;
    const prefix = sample.duplicate ? "Already a photo of " : "Added to ";
    const notice = createNotice([prefix, createPersonLink(enrollment.person)], "success");
    const undoButton = createUndoButton(enrollment, () => {
      showCandidates();
      body.querySelector("button").focus();
    });
    const confirmation = h("div", { class: "confirmation" }, notice, undoButton);
    setChildren(body, confirmation, renderEnrollmentWarnings(sample));
    body.querySelector("a").focus();
  }

  async function enrollAsOtherPerson() {
    const options = { allowNew: true, onSelect: enrollFace };
    const enrollment = await promptForPerson("Who is this?", options);
    if (enrollment) showEnrollment(enrollment);
  }

  const renderCandidate = ({ person, score }) =>
    h(
      "div",
      { class: "candidate" },
      h("span", { class: "candidate-name" }, renderPersonName(person)),
      h("span", { class: "score-bar" }, h("span", { style: { width: `${100 * score}%` } })),
      h("small", {}, formatScore(score)),
      canEnroll &&
        createButton("Add", () => enrollFace(person).then(showEnrollment), {
          "aria-label": `Add to ${formatPerson(person)}`,
        }),
    );

  function showCandidates() {
    setChildren(
      body,
      renderFaceNotice(face),
      face.candidates.map(renderCandidate),
      createMutedText(`A match needs ${formatScore(detection.threshold)}.`),
      canEnroll && createButton("Add to someone else…", enrollAsOtherPerson),
    );
  }

  showCandidates();
  return renderFaceCard(photo, faceIndex, body);
}
