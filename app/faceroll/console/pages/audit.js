import { encodePath, getAllItems, getJson } from "../shared/api.js";
import { promptForPerson } from "../shared/dialogs.js";
import {
  createActionBar,
  createButton,
  createEmptyState,
  createField,
  createHeading,
  createLink,
  createMutedText,
  createPersonLink,
  createSelect,
  h,
  renderPersonName,
  setChildren,
  showError,
} from "../shared/dom.js";
import { formatCount, formatDateTime } from "../shared/format.js";
import { session } from "../shared/session.js";

const PAGE_SIZE = 50;
const COLUMN_TITLES = ["Time", "Action", "Person", "Key"];
const ACTION_LABELS = {
  "person.created": "Person enrolled",
  "person.updated": "Details changed",
  "person.merged": "Person merged",
  "person.deleted": "Person deleted",
  "person.expired": "Erased automatically",
  "person.exported": "Person’s data downloaded",
  "sample.added": "Photo added",
  "sample.moved": "Photo moved",
  "sample.deleted": "Photo deleted",
  "collection.created": "Collection created",
  "collection.updated": "Collection settings changed",
  "collection.deleted": "Collection deleted",
  "collection.exported": "Collection exported",
  "attendance.exported": "Attendance exported",
  "event.confirmed": "Event confirmed",
  "event.rejected": "Event’s name rejected",
  "event.deleted": "Event deleted",
  "finding.dismissed": "Review finding dismissed",
  "retrain.requested": "Retrain requested",
  "key.created": "Key created",
  "key.revoked": "Key revoked",
  "key.reset": "Admin key reset",
  "webhook.created": "Webhook created",
  "webhook.updated": "Webhook changed",
  "webhook.tested": "Webhook tested",
  "webhook.disabled": "Webhook disabled by its receiver",
  "webhook.deleted": "Webhook deleted",
  "camera.created": "Camera added",
  "camera.updated": "Camera changed",
  "camera.tested": "Camera connection tested",
  "camera.deleted": "Camera deleted",
  "liveness.calibrated": "Liveness examples added",
  "liveness.deleted": "Liveness calibration deleted",
};

/** The log has only ids. Returns a function that renders a person, and fetches each one once. */
function createPersonRenderer(signal) {
  const peopleByKey = new Map();
  const fetchPerson = (id, collection) =>
    getJson(encodePath`people/${id}`, { collection }, signal).catch((error) => {
      if (error.problem?.status === 404) return null;
      peopleByKey.delete(`${id}/${collection}`);
      throw error;
    });

  return async function renderPerson(id, collection) {
    const key = `${id}/${collection}`;
    // `collection` is null after the collection was deleted.
    if (collection && !peopleByKey.has(key)) peopleByKey.set(key, fetchPerson(id, collection));
    const person = await peopleByKey.get(key);
    if (!person) return ["Erased ", createLink(`audit/${id}`, id, { class: "record-id" })];
    return collection === session.collection.name
      ? createPersonLink(person)
      : renderPersonName(person);
  };
}

async function renderEntry(entry, { renderPerson, keyLabelsById, showsCollection }) {
  const { time, action, key_id, key_label, collection, person_id, target_id } = entry;
  async function renderTarget() {
    if (action.startsWith("key.")) return h("bdi", {}, keyLabelsById.get(target_id) || target_id);
    // Only a merge or a move has a person as its target. Any other is an event or a webhook.
    if (!["person.merged", "sample.moved"].includes(action))
      return h("span", { class: "record-id" }, target_id);
    return [action === "person.merged" ? "into " : "to ", await renderPerson(target_id, collection)];
  }
  const [person, target] = await Promise.all([
    person_id && renderPerson(person_id, collection),
    target_id && renderTarget(),
  ]);
  const cells = [
    h("time", { datetime: time }, formatDateTime(time)),
    [
      h("strong", {}, ACTION_LABELS[action] ?? action),
      target && h("small", {}, target),
      showsCollection && collection && h("small", {}, "in ", h("bdi", {}, collection)),
    ],
    person,
    // Two keys can have the same label.
    [h("bdi", {}, key_label || "Unlabelled key"), key_id && h("small", {}, key_id.slice(0, 8))],
  ];
  const renderCell = (cell, index) => h("td", { "data-title": COLUMN_TITLES[index] }, cell);
  return h("tr", {}, cells.map(renderCell));
}

function renderTable(rows) {
  const headings = COLUMN_TITLES.map((title) => h("th", { scope: "col" }, title));
  const sections = [h("thead", {}, h("tr", {}, headings)), h("tbody", {}, rows)];
  return h("div", { class: "card" }, h("table", { class: "audit-table" }, sections));
}

async function selectPerson() {
  const person = await promptForPerson("Show the entries of");
  if (person) location.assign(`#/audit/${person.id}`);
}

export async function renderAuditPage({ parameter: personId, signal, viewState }) {
  const keys = await getAllItems("admin/keys");
  const keyLabelsById = new Map(keys.map(({ id, label }) => [id, label]));
  const renderPerson = createPersonRenderer(signal);
  const actionOptions = [["", "All actions"], ...Object.entries(ACTION_LABELS)];
  const actionSelect = createSelect(actionOptions, viewState.action);
  const scopeOptions = [
    ["selected", session.collection.name],
    ["all", "All collections"],
  ];
  const scopeSelect = createSelect(scopeOptions, viewState.scope);
  // The entries of one person are in one collection, which may have been deleted.
  const hasScopeFilter = !session.principal.collection && !personId;
  const results = h("div", { class: "stack", tabindex: -1 });
  let latestRequestId = 0;

  /** `cursors` has the cursor of each page after the first, up to the one to show. */
  async function showEntries(cursors) {
    const requestId = ++latestRequestId;
    const [action, scope] = [actionSelect.value, scopeSelect.value];
    const showsCollection = hasScopeFilter && scope === "all";
    const { id, name } = session.collection;
    const collection = hasScopeFilter && !showsCollection ? (id ?? name) : null;
    const query = { collection, action, person_id: personId, cursor: cursors.at(-1) };
    const page = await getJson("admin/audit", { ...query, limit: PAGE_SIZE }, signal);
    const context = { renderPerson, keyLabelsById, showsCollection };
    const rows = await Promise.all(page.items.map((entry) => renderEntry(entry, context)));
    if (requestId !== latestRequestId) return;
    Object.assign(viewState, { action, scope, cursors });
    const content = rows.length
      ? [renderTable(rows), renderPager(page, cursors)]
      : createEmptyState("No entries", "Nothing in the log matches these filters.");
    setChildren(results, content);
    return page;
  }

  function renderPager({ items, total, next }, cursors) {
    const createPageButton = (label, pageCursors) =>
      createButton(label, async () => {
        await showEntries(pageCursors);
        results.focus({ preventScroll: true });
        scrollTo(0, 0);
      });
    const offset = cursors.length * PAGE_SIZE;
    const range = `${offset + 1}–${offset + items.length}`;
    const summary = `${range} of ${formatCount(total, "entry", "entries")}`;
    return createActionBar(
      h("div", { class: "grow" }, createMutedText(summary)),
      cursors.length && createPageButton("Newer", cursors.slice(0, -1)),
      next && createPageButton("Older", [...cursors, next]),
    );
  }

  for (const select of [actionSelect, scopeSelect])
    select.addEventListener("change", () => showEntries([]).catch(showError));
  const { items } = await showEntries(viewState.cursors ?? []);
  const filters = h(
    "div",
    { class: "field-row filters" },
    createField("Action", actionSelect),
    hasScopeFilter && createField("Collection", scopeSelect),
    createButton("Choose a person…", selectPerson),
    personId && createLink("audit", "Show everyone", { class: "button" }),
  );
  const personCollection = items.length ? items[0].collection : session.collection.name;
  const subtitle = personId
    ? ["Only the entries of: ", await renderPerson(personId, personCollection)]
    : "Which key changed or exported what, newest first. An erased person’s name is not kept.";
  return [createHeading("Audit", subtitle), filters, results];
}
