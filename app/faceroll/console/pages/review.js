import { deleteResource, encodePath, getJson, patchJson, postJson } from "../shared/api.js";
import { confirmAction, confirmSampleDeletion } from "../shared/dialogs.js";
import {
  createActionBar,
  createButton,
  createEmptyState,
  createHeading,
  createLink,
  createMutedText,
  createPersonLink,
  h,
  renderPersonName,
  rerenderPage,
  showToast,
} from "../shared/dom.js";
import { createFaceChip } from "../shared/face-chip.js";
import { formatAdvice, formatCount, formatPerson } from "../shared/format.js";
import { mergePeople } from "../shared/merge.js";

// Resolving one finding can invalidate others, so every action refetches the list. Keep it short.
const MAX_FINDINGS = 20;

function finishAction(message) {
  showToast(message);
  rerenderPage();
}

const createFixButton = (label, applyFix, successMessage) =>
  createButton(label, () => applyFix().then(() => finishAction(successMessage)), {
    class: "primary",
  });

const createDeleteButton = (sampleId) =>
  createButton("Delete photo", async () => {
    if (!(await confirmSampleDeletion())) return;
    await deleteResource(encodePath`samples/${sampleId}`);
    finishAction("Photo deleted.");
  });

const createMergeButton = (source, target) =>
  createButton(`Merge into ${formatPerson(target)}`, async () => {
    if (await mergePeople(source, target)) rerenderPage();
  });

/** `kept` and `deleted` are the `{ id, number }` of the two samples of a conflict. */
const createKeepButton = (person, kept, deleted) =>
  createButton(`Keep photo ${kept.number}`, async () => {
    const name = formatPerson(person);
    const message = `${name} keeps photo ${kept.number}. The other is erased for good.`;
    if (!(await confirmAction(`Delete photo ${deleted.number}?`, message, "Delete"))) return;
    await deleteResource(encodePath`samples/${deleted.id}`);
    finishAction("Photo deleted.");
  });

const renderFigure = (sampleId, caption) =>
  h("figure", {}, createFaceChip(sampleId), h("figcaption", {}, caption));

// Each builder returns `{ title, description, controls }`, and optionally the `caption` of the
// finding's sample or its own `figures`.
const CONTENT_BUILDERS_BY_KIND = {
  mislabelled: ({ sample_id, person, suggested }) => ({
    title: "Wrong name?",
    description: [
      "This photo of ",
      createPersonLink(person),
      " looks more like ",
      createPersonLink(suggested),
      ".",
    ],
    controls: createFixButton(
      `Move to ${formatPerson(suggested)}`,
      () => patchJson(encodePath`samples/${sample_id}`, { person_id: suggested.id }),
      `Moved to ${formatPerson(suggested)}.`,
    ),
  }),
  same_person: ({ person, suggested }) => ({
    title: "Enrolled twice?",
    description: [
      "The photos of ",
      createPersonLink(person),
      " and ",
      createPersonLink(suggested),
      " match each other. Choose the name to keep.",
    ],
    caption: renderPersonName(person),
    controls: [createMergeButton(suggested, person), createMergeButton(person, suggested)],
  }),
  no_face: ({ sample_id, person }) => ({
    title: "Not a face?",
    description: ["No face is detected in this photo of ", createPersonLink(person), "."],
    controls: createDeleteButton(sample_id),
  }),
  conflict({ sample_id, other_sample_id, person }) {
    const samples = [other_sample_id, sample_id].map((id, index) => ({ id, number: index + 1 }));
    const [older, newer] = samples;
    return {
      title: ["Which one is ", renderPersonName(person), "?"],
      description: ["These photos of ", createPersonLink(person), " do not match each other."],
      figures: samples.map(({ id, number }) => renderFigure(id, `Photo ${number}`)),
      controls: [createKeepButton(person, older, newer), createKeepButton(person, newer, older)],
    };
  },
  outlier: ({ sample_id, person }) => ({
    title: "Someone else?",
    description: ["This photo resembles neither ", createPersonLink(person), " nor anyone else."],
    controls: createDeleteButton(sample_id),
  }),
  poor_photo: ({ sample_id, person, advice }) => ({
    title: "Poor photo",
    description: [createPersonLink(person), " needs a better one. ", formatAdvice(advice)],
    controls: [
      createLink(`enroll/${person.id}`, "Add a photo", { class: "button" }),
      createDeleteButton(sample_id),
    ],
  }),
};

/** Renders a sample of the suggested person or, without one, another sample of the same person. */
async function renderReferenceSample({ sample_id, person, suggested }) {
  const owner = await getJson(encodePath`people/${(suggested ?? person).id}`);
  const reference = owner.samples.find((sample) => sample.id !== sample_id);
  return reference && renderFigure(reference.id, renderPersonName(owner));
}

async function renderFinding(finding) {
  async function dismissFinding() {
    await postJson(encodePath`review/${finding.id}/dismiss`);
    finishAction("Dismissed.");
  }
  const content = CONTENT_BUILDERS_BY_KIND[finding.kind](finding);
  const { title, description, controls, caption = "This photo" } = content;
  const figures = content.figures ?? [
    renderFigure(finding.sample_id, caption),
    await renderReferenceSample(finding),
  ];
  return h(
    "li",
    { class: "card row finding" },
    h("div", { class: "face-pair" }, figures),
    h("div", { class: "grow" }, h("h2", {}, title), createMutedText(description)),
    createActionBar(controls, createButton("Dismiss", dismissFinding, { class: "text-button" })),
  );
}

export async function renderReviewPage() {
  const { items: findings, total } = await getJson("review", { limit: MAX_FINDINGS });
  const suffix = total > MAX_FINDINGS ? `, of which the first ${MAX_FINDINGS} are shown` : "";
  const subtitle = `What looks wrong in the gallery: ${formatCount(total, "finding")}${suffix}.`;
  const emptyMessage = "Wrong names, doubles and poor photos would be listed here.";
  return [
    createHeading("Review", subtitle),
    findings.length
      ? h("ul", { class: "stack" }, await Promise.all(findings.map(renderFinding)))
      : createEmptyState("Nothing to review", emptyMessage),
  ];
}
