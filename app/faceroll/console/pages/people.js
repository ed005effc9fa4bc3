import { getAllItems, getJson } from "../shared/api.js";
import { promptForDeletionList } from "../shared/bulk-deletion.js";
import { showDialog } from "../shared/dialogs.js";
import {
  createActionBar,
  createButton,
  createEmptyState,
  createHeading,
  createLink,
  createMutedText,
  createSearchInput,
  createSelect,
  h,
  renderCodeSpans,
  rerenderPage,
  setChildren,
  showToast,
} from "../shared/dom.js";
import { renderPersonSummary } from "../shared/face-chip.js";
import { formatCount, formatDate } from "../shared/format.js";
import { PeopleSelection } from "../shared/people-selection.js";
import { isConsentRequired } from "../shared/person-fields.js";
import { session } from "../shared/session.js";

// Each page of results is a separate grid, so that `content-visibility` can skip it off screen.
// 60 is divisible by every column count from 1 to 6, so the last row of a grid is always full.
const PAGE_SIZE = 60;
const MAX_PAGES_PER_REQUEST = 16; // the API returns at most 1,000 items
const EXPIRY_WARNING_DAYS = 30;
const DAY_MS = 86_400_000;

const isExpiringSoon = ({ expires_at }) =>
  expires_at !== null && new Date(expires_at) - Date.now() < EXPIRY_WARNING_DAYS * DAY_MS;

// The API has no such filters, so they are applied to the whole list.
const FILTER_PREDICATES = { noConsent: ({ consent }) => !consent, expiring: isExpiringSoon };
const FILTER_OPTIONS = [
  ["", "Everyone"],
  ["noConsent", "Without consent"],
  ["expiring", `Expiring within ${EXPIRY_WARNING_DAYS} days`],
];

function renderPerson(person, selection, usesConsent) {
  const warnings = [
    usesConsent && !person.consent && "No consent",
    isExpiringSoon(person) && `Expires ${formatDate(person.expires_at)}`,
  ];
  const notes = warnings.filter(Boolean).map((text) => h("small", { class: "warning" }, text));
  const summary = renderPersonSummary(person, notes);
  const link = createLink(`person/${person.id}`, summary, { class: "card person" });
  return h("li", {}, link, selection.createCheckbox(person));
}

function showImportHelp() {
  const { name } = session.collection;
  return showDialog("Import a spreadsheet", (closeDialog) => [
    createMutedText("One command enrolls everyone in a CSV or Excel file, with their photos:"),
    h("pre", { class: "notice" }, "faceroll import FILE --photos DIR"),
    createMutedText(
      "It reads the columns for ID, name, photo and consent date, and finds photos named after ",
      "the ID or the name. Running it again updates people, and adds no duplicates.",
    ),
    createMutedText(
      renderCodeSpans("Add `--dry-run` to see first how each column is read."),
      name !== "default" && renderCodeSpans(" Give this collection’s name with `--collection`."),
    ),
    createActionBar(createButton("Done", closeDialog, { class: "primary" })),
  ]);
}

/** `height`, in pixels, replaces the estimate that applies until the grid is first rendered. */
function renderPeopleGrid(items, height) {
  const grid = h("ul", { class: "people-grid" }, items);
  if (height) grid.style.containIntrinsicBlockSize = `auto ${height}px`;
  // IntersectionObserver checks every target on every frame, and there can be thousands of chips.
  grid.addEventListener("contentvisibilityautostatechange", ({ skipped }) => {
    for (const chip of grid.querySelectorAll("face-chip")) chip.setObserved(!skipped);
  });
  return grid;
}

function getContentHeight(element) {
  const { paddingTop, paddingBottom } = getComputedStyle(element);
  const { height } = element.getBoundingClientRect();
  return height - parseFloat(paddingTop) - parseFloat(paddingBottom);
}

function renderNoResults(query, filter) {
  if (filter) return createEmptyState("Nobody found", "Nobody matches this filter.");
  if (query) return createEmptyState("Nobody found", `No name or ID contains “${query}”.`);
  return createEmptyState(
    "Nobody is enrolled yet",
    "A name and a webcam are all it takes.",
    createLink("enroll", "Enroll someone", { class: "button primary" }),
  );
}

export async function renderPeoplePage({ signal: pageSignal, viewState }) {
  // Back restores the scroll position only if as many grids are loaded, with the same heights.
  let savedHeights = viewState.gridHeights ?? [];
  const firstLoad = Promise.withResolvers();
  const totalLabel = h("span", { role: "status" });
  const gridContainer = h("div");
  const sentinel = h("div", { class: "scroll-sentinel" });
  const filterSelect = createSelect(FILTER_OPTIONS, viewState.filter);
  const selectedIds = (viewState.selectedIds ??= new Set());
  const selection = new PeopleSelection(selectedIds, gridContainer, {
    listPeople: () => listAllPeople(searchInput.value.trim(), pageSignal),
    onDelete(people) {
      selectedIds.clear();
      finishDeletion(people);
    },
  });
  // In a collection that records no consent, a warning on every person would be noise.
  let usesConsent = await isConsentRequired();
  let loadNextPage;
  const sentinelObserver = new IntersectionObserver(
    (entries) => entries.at(-1).isIntersecting && loadNextPage(),
    { rootMargin: "1500px" },
  );
  pageSignal.addEventListener("abort", () => {
    sentinelObserver.disconnect();
    if (!gridContainer.isConnected) return;
    viewState.query = searchInput.value;
    viewState.filter = filterSelect.value;
    viewState.gridHeights = [...gridContainer.children].map(getContentHeight);
  });

  function finishDeletion(people) {
    if (!people) return;
    for (const { id } of people) selectedIds.delete(id);
    showToast(`${formatCount(people.length, "person", "people")} deleted.`);
    rerenderPage();
  }

  async function listAllPeople(query, signal) {
    const people = await getAllItems("people", { q: query }, signal);
    return filterSelect.value ? people.filter(FILTER_PREDICATES[filterSelect.value]) : people;
  }

  async function fetchPage(query, cursor, limit, signal) {
    if (!filterSelect.value) return getJson("people", { q: query, cursor, limit }, signal);
    const items = await listAllPeople(query, signal);
    return { items, total: items.length, next: null };
  }

  async function loadPeople(query, signal, cursor) {
    sentinelObserver.disconnect();
    try {
      const missingCount = savedHeights.length - gridContainer.children.length;
      const limit = PAGE_SIZE * Math.min(Math.max(missingCount, 1), MAX_PAGES_PER_REQUEST);
      const page = await fetchPage(query, cursor, limit, signal);
      usesConsent ||= page.items.some(({ consent }) => consent);
      const items = page.items.map((person) => renderPerson(person, selection, usesConsent));
      if (!cursor) {
        gridContainer.replaceChildren();
        setChildren(totalLabel, formatCount(page.total, "person", "people"));
      }
      for (let start = 0; start < items.length; start += PAGE_SIZE) {
        const height = savedHeights[gridContainer.children.length];
        gridContainer.append(renderPeopleGrid(items.slice(start, start + PAGE_SIZE), height));
      }
      if (page.next && gridContainer.children.length < savedHeights.length && !pageSignal.aborted)
        return await loadPeople(query, signal, page.next);
      setChildren(sentinel, !page.total && renderNoResults(query, filterSelect.value));
      loadNextPage = () => signal.aborted || loadPeople(query, signal, page.next);
      if (page.next && !pageSignal.aborted) sentinelObserver.observe(sentinel);
    } catch (error) {
      if (signal.aborted) return;
      const retryButton = createButton("Try again", () => loadPeople(query, signal, cursor));
      setChildren(sentinel, createEmptyState("The list did not load", error.message, retryButton));
    }
  }

  const searchPeople = (query, signal) => loadPeople(query, signal).then(firstLoad.resolve);
  const searchInput = createSearchInput(searchPeople, {
    "aria-label": "Search by name or ID",
    placeholder: "Search by name or ID",
    value: viewState.query,
  });
  filterSelect.ariaLabel = "Show";
  filterSelect.addEventListener("change", () => searchInput.dispatchEvent(new Event("input")));
  await firstLoad.promise;
  savedHeights = [];
  const actionBar = createActionBar(
    createButton("Import…", showImportHelp),
    createButton("Delete by ID…", () => promptForDeletionList().then(finishDeletion)),
  );
  return [
    createHeading("People", totalLabel, actionBar),
    h("div", { class: "field-row filters" }, searchInput, filterSelect),
    gridContainer,
    sentinel,
    selection.bar,
  ];
}
