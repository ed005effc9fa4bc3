// One event of the timeline, with the actions that correct it.

import { deleteResource, encodePath, postJson } from "./api.js";
import { confirmAction, showFormDialog } from "./dialogs.js";
import {
  createActionBar,
  createButton,
  createMutedText,
  createPersonLink,
  h,
  showToast,
} from "./dom.js";
import { promptAndNameEvents } from "./event-naming.js";
import { createEventChip } from "./face-chip.js";
import { DECISION_LABELS, formatPerson, formatScore, formatTimeRange } from "./format.js";
import { isSpoof, renderLivenessBadge, SPOOF_LABEL } from "./liveness.js";

/** Calls `onChange(event)` or `onDelete()` after the user's action. */
export function renderEventCard(event, { onChange, onDelete }) {
  const { id, time, end_time, source, decision, person, score, has_image } = event;
  const path = encodePath`events/${id}`;
  const unnamedTitle = isSpoof(event) ? SPOOF_LABEL : DECISION_LABELS[decision];
  const title = person ? formatPerson(person) : unnamedTitle;
  const timeText = formatTimeRange(time, end_time);
  const createChip = () => createEventChip(has_image && id);
  // A new event can move the list during a click, so each dialog shows the event it applies to.
  const renderPreview = (text) => h("div", { class: "event-preview" }, createChip(), text);
  const renderExplanation = (text) =>
    renderPreview(createMutedText(h("bdi", {}, source), `, ${timeText}. ${text}`));

  async function submitFeedback(action, dialogTitle, explanation, submitLabel, body) {
    const postFeedback = () => postJson(`${path}/${action}`, body);
    const content = renderExplanation(explanation);
    const updated = await showFormDialog(dialogTitle, content, submitLabel, postFeedback);
    if (updated) onChange(updated);
    return updated;
  }

  async function confirmEvent() {
    const explanation = "This face is added to their photos.";
    const body = { person_id: person.id };
    if (await submitFeedback("confirm", `Is this ${title}?`, explanation, "Confirm", body))
      showToast(`Confirmed as ${title}.`);
  }

  async function rejectEvent() {
    const explanation = "The name is removed, and this face is not given it again.";
    if (await submitFeedback("reject", `Not ${title}?`, explanation, "Reject"))
      showToast("Name removed.");
  }

  async function nameEvent() {
    const text = has_image ? "This face is added to their photos." : "No face was stored.";
    const updated = await promptAndNameEvents(`${path}/confirm`, renderExplanation(text));
    if (updated) onChange(updated);
  }

  async function deleteEvent() {
    const content = renderExplanation("It is erased for good, and leaves the attendance.");
    if (!(await confirmAction("Delete this event?", content, "Delete"))) return;
    await deleteResource(path).catch((error) => {
      if (error.code !== "event_not_found") throw error;
    });
    onDelete();
    showToast("Event deleted.");
  }

  const renderAction = (label, onClick, className = "text-button") =>
    createButton(label, onClick, { class: className, "aria-label": `${label}: ${title}` });
  const details = createMutedText(
    h("time", { datetime: time }, timeText),
    [" · ", h("bdi", {}, source)],
    score !== null && !isSpoof(event) && ` · score ${formatScore(score)}`,
    event.liveness && [" ", renderLivenessBadge(event)],
  );
  return h(
    "li",
    { class: "card row event", tabindex: -1 },
    createChip(),
    h("div", { class: "grow" }, h("h2", {}, person ? createPersonLink(person) : title), details),
    createActionBar(
      person && has_image && renderAction("Confirm", confirmEvent, "button"),
      person && renderAction("Reject", rejectEvent),
      person && renderAction("Change", nameEvent),
      !person && !isSpoof(event) && renderAction("Name", nameEvent, "button"),
      renderAction("Delete", deleteEvent, "text-button danger"),
    ),
  );
}
