import { deleteResource, encodePath, getJson } from "../shared/api.js";
import { confirmAction } from "../shared/dialogs.js";
import {
  createActionBar,
  createButton,
  createEmptyState,
  createHeading,
  createLink,
  createMutedText,
  h,
  renderCodeSpans,
  rerenderPage,
  showToast,
} from "../shared/dom.js";
import { promptAndNameEvents } from "../shared/event-naming.js";
import { createEventChip } from "../shared/face-chip.js";
import { formatCount, formatTimeRange } from "../shared/format.js";
import { fetchCollectionSettings } from "../shared/settings.js";

const PAGE_SIZE = 50;
const MAX_CHIP_COUNT = 4;

/** Returns up to `count` of `items`, evenly spaced, so that a cluster's whole span is shown. */
function sampleEvenly(items, count) {
  if (items.length <= count) return items;
  const step = (items.length - 1) / (count - 1);
  return Array.from({ length: count }, (_, index) => items[Math.round(index * step)]);
}

const renderChips = (eventIds) =>
  h("div", { class: "cluster-chips" }, sampleEvenly(eventIds, MAX_CHIP_COUNT).map(createEventChip));

function renderCluster({ id, event_count, first_time, last_time, event_ids }) {
  const path = encodePath`unknowns/${id}`;
  // `event_ids` excludes any event that joined the cluster after this page was rendered.
  const selection = { event_ids };
  const countText = formatCount(event_count, "visit");
  const timeText = formatTimeRange(first_time, last_time);
  const renderPreview = (text) => [renderChips(event_ids), createMutedText(text)];

  async function enrollCluster() {
    const preview = renderPreview(`This enrolls the face, and names its ${countText}.`);
    if (await promptAndNameEvents(`${path}/enroll`, preview, selection)) rerenderPage();
  }

  async function deleteCluster() {
    const preview = renderPreview(`This erases the face and its ${countText} for good.`);
    if (!(await confirmAction("Delete this face?", preview, "Delete"))) return;
    await deleteResource(path, selection);
    showToast(`${countText} deleted.`);
    rerenderPage();
  }

  const renderAction = (label, onClick, className) =>
    createButton(label, onClick, {
      class: className,
      "aria-label": `${label}: ${countText}, ${timeText}`,
    });
  return h(
    "li",
    { class: "card row cluster" },
    h("div", { class: "grow" }, h("h2", {}, countText), createMutedText(timeText)),
    renderChips(event_ids),
    createActionBar(
      renderAction("Name", enrollCluster),
      renderAction("Delete", deleteCluster, "text-button danger"),
    ),
  );
}

async function renderEmptyInbox() {
  const retentionDays = (await fetchCollectionSettings())?.unknown_retention_days;
  if (retentionDays) {
    const text = `A stranger’s face is kept here for ${formatCount(retentionDays, "day")}.`;
    return createEmptyState("No unknown faces", text);
  }
  const text =
    "A stranger’s face is stored only if the collection’s `unknown_retention_days` is above 0, " +
    "and only for that many days. The default is 0.";
  if (retentionDays === undefined)
    return createEmptyState("No unknown faces", renderCodeSpans(`${text} An admin can change it.`));
  const link = createLink("collections", "Edit the collection", { class: "button primary" });
  return createEmptyState("Strangers’ faces are not kept", renderCodeSpans(text), link);
}

export async function renderUnknownsPage({ signal }) {
  const list = h("ul", { class: "stack" });
  const moreButton = createButton("Show more", loadNextPage);
  let cursor;

  async function loadNextPage() {
    const { items, next } = await getJson("unknowns", { cursor, limit: PAGE_SIZE }, signal);
    list.append(...items.map(renderCluster));
    cursor = next;
    moreButton.hidden = !next;
  }

  await loadNextPage();
  return [
    createHeading("Unknowns", "Visits without a name, grouped by face. Name each face once."),
    list.children.length ? [list, createActionBar(moreButton)] : await renderEmptyInbox(),
  ];
}
