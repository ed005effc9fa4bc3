import { encodePath, getJson } from "../shared/api.js";
import { promptForPerson } from "../shared/dialogs.js";
import {
  createActionBar,
  createButton,
  createEmptyState,
  createField,
  createHeading,
  createLink,
  createPersonLink,
  createSelect,
  h,
  renderCodeSpans,
  setChildren,
  showError,
} from "../shared/dom.js";
import { renderEventCard } from "../shared/event-card.js";
import {
  addFilterListener,
  createDayInput,
  createSourceFilter,
  getDayStart,
} from "../shared/event-filters.js";
import { followEvents } from "../shared/event-stream.js";
import { DECISION_LABELS } from "../shared/format.js";
import { hasRole } from "../shared/session.js";

const PAGE_SIZE = 50;
const MAX_STREAMED_COUNT = 1000; // then the list restarts, which bounds an unattended tab's memory
const DECISION_OPTIONS = [["", "All"], ...Object.entries(DECISION_LABELS)];

function renderEmptyTimeline(query) {
  if (Object.values(query).some(Boolean))
    return createEmptyState("No events", "Nothing matches these filters.");
  const text =
    "Nothing is recorded without a source. Give each door, kiosk or camera an identify key " +
    "with one, or run `faceroll identify photo.jpg --source front-door`.";
  const link = hasRole("admin") && createLink("keys", "Create a key", { class: "button primary" });
  return createEmptyState("No events yet", renderCodeSpans(text), link);
}

const matchesQuery = (event, { person_id, source, decision, since, until }) =>
  (!person_id || person_id === event.person?.id) &&
  (!source || source === event.source) &&
  (!decision || decision === event.decision) &&
  (!since || (new Date(since) <= new Date(event.time) && new Date(event.time) < new Date(until)));

/** The events that match `query`, newest first. */
class Timeline {
  #query;
  #signal;
  #entries = []; // `{ event, card }`, in the list's order
  #cursor; // of the next page, or null after the last
  #list = h("ul", { class: "stack" });
  #emptyState;
  #olderButton = createButton("Show older events", () => this.loadPage(this.#cursor));

  constructor(query, signal) {
    this.#query = query;
    this.#signal = signal;
    this.#emptyState = renderEmptyTimeline(query);
    const children = [this.#list, this.#emptyState, createActionBar(this.#olderButton)];
    this.element = h("div", { class: "stack" }, children);
  }

  /** Without `cursor`, loads the first page, or adds the events that are new on it. */
  async loadPage(cursor) {
    const query = { ...this.#query, cursor, limit: PAGE_SIZE };
    const { items, next } = await getJson("events", query, this.#signal);
    // A first page with none of the listed events may be separated from them by a gap.
    const isRestart = !cursor && !items.some(({ id }) => this.#findEntry(id));
    if (isRestart) {
      this.#entries = [];
      this.#list.replaceChildren();
    }
    if (cursor || isRestart) this.#cursor = next;
    for (const event of items) this.#upsertEvent(event);
    this.#updateControls();
  }

  /** Adds, replaces or removes the card of an event that is new or has changed. */
  applyChange(event) {
    const oldestTime = new Date(this.#entries.at(-1)?.event.time);
    const isOnLaterPage = this.#cursor && new Date(event.time) < oldestTime;
    if (matchesQuery(event, this.#query) && !isOnLaterPage) this.#upsertEvent(event);
    else this.#removeEvent(event.id);
    this.#updateControls();
  }

  #findEntry(id) {
    return this.#entries.find((entry) => entry.event.id === id);
  }

  #upsertEvent(event) {
    const previous = this.#findEntry(event.id);
    if (JSON.stringify(previous?.event) === JSON.stringify(event)) return;
    const card = renderEventCard(event, {
      onChange: (updated) => this.applyChange(updated),
      onDelete: () => this.#removeEvent(event.id),
    });
    if (previous) {
      const hadFocus = previous.card.contains(document.activeElement);
      previous.card.replaceWith(card);
      Object.assign(previous, { event, card });
      if (hadFocus) card.focus({ preventScroll: true });
      return;
    }
    const time = new Date(event.time);
    const index = this.#entries.findLastIndex((entry) => new Date(entry.event.time) >= time) + 1;
    this.#list.insertBefore(card, this.#entries[index]?.card ?? null);
    this.#entries.splice(index, 0, { event, card });
  }

  #removeEvent(id) {
    const index = this.#entries.findIndex((entry) => entry.event.id === id);
    if (index < 0) return;
    const [{ card }] = this.#entries.splice(index, 1);
    if (card.contains(document.activeElement)) (card.nextSibling ?? card.previousSibling)?.focus();
    card.remove();
    this.#updateControls();
  }

  #updateControls() {
    this.#list.hidden = !this.#entries.length;
    this.#emptyState.hidden = Boolean(this.#entries.length || this.#cursor);
    this.#olderButton.hidden = !this.#cursor;
  }
}

async function selectPerson() {
  const person = await promptForPerson("Show the events of");
  if (person) location.assign(`#/events/${person.id}`);
}

export async function renderEventsPage({ parameter: personId, signal: pageSignal, viewState }) {
  const [sourceFilter, person] = await Promise.all([
    createSourceFilter(viewState.source, pageSignal),
    personId && getJson(encodePath`people/${personId}`, {}, pageSignal),
  ]);
  const decisionSelect = createSelect(DECISION_OPTIONS, viewState.decision);
  const dayInput = createDayInput(viewState.day);
  const statusBadge = h("span", { class: "badge warning", role: "status" }, "Connecting…");
  const results = h("div");
  let timelineController;

  function showConnection(isConnected) {
    const text = isConnected ? "Live" : "Reconnecting…";
    if (statusBadge.textContent !== text) statusBadge.textContent = text;
    statusBadge.classList.toggle("warning", !isConnected);
  }

  async function showTimeline() {
    timelineController?.abort();
    timelineController = new AbortController();
    const signal = AbortSignal.any([pageSignal, timelineController.signal]);
    const [source, decision] = [sourceFilter.input.value.trim(), decisionSelect.value];
    const day = dayInput.validity.valid ? dayInput.value : "";
    Object.assign(viewState, { source, decision, day });
    const [since, until] = [0, 1].map((offset) => day && getDayStart(day, offset).toISOString());
    const timeline = new Timeline({ person_id: personId, source, decision, since, until }, signal);
    let streamedCount = 0;
    try {
      await timeline.loadPage();
    } finally {
      // After a failure, the stream's `onStart` retries the request.
      if (!signal.aborted) setChildren(results, timeline.element);
      // The stream is unfiltered, because a change can also remove an event from the filters.
      followEvents({
        onStart: () => timeline.loadPage(),
        onEvent(event) {
          timeline.applyChange(event);
          if (++streamedCount === MAX_STREAMED_COUNT) showTimeline().catch(showError);
        },
        onConnectionChange: (isConnected) => signal.aborted || showConnection(isConnected),
        signal,
      });
    }
  }

  const inputs = [sourceFilter.input, decisionSelect, dayInput];
  addFilterListener(inputs, () => showTimeline().catch(showError));
  await showTimeline();
  const filters = h(
    "div",
    { class: "event-filters" },
    sourceFilter.field,
    createField("Result", decisionSelect),
    createField("Day", dayInput),
    person
      ? createLink("events", "Show everyone", { class: "button" })
      : createButton("Person…", selectPerson),
  );
  const subtitle = person
    ? ["Only the visits of ", createPersonLink(person)]
    : "Each visit, newest first. Your corrections improve recognition.";
  return [createHeading("Events", subtitle, statusBadge), filters, results];
}
