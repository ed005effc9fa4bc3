import { downloadFile, getAllItems } from "../shared/api.js";
import {
  createActionBar,
  createButton,
  createEmptyState,
  createField,
  createHeading,
  createLink,
  createMutedText,
  createNotice,
  createPersonLink,
  createSelect,
  h,
  setChildren,
} from "../shared/dom.js";
import {
  addFilterListener,
  createDayInput,
  createSourceFilter,
  getDayStart,
} from "../shared/event-filters.js";
import { formatCount, formatDateInput, formatTime, TIME_ZONE } from "../shared/format.js";
import { fetchCollectionSettings } from "../shared/settings.js";

const MAX_RANGE_DAYS = 366; // the API's limit
const DAY_MS = 86_400_000;
// A batch is whole days, so that each day's counts are complete. It ends at either limit.
const BATCH_DAY_COUNT = 7;
const BATCH_ITEM_COUNT = 1000;
const COLUMN_TITLES = ["Person", "First", "Last", "Visits"];
const PRESENCE_OPTIONS = [
  ["", "Everyone"],
  ["present", "Present"],
  ["absent", "Absent"],
];

const getPresence = (item) => (item.event_count ? "present" : "absent");

function renderItem({ person, first_time, last_time, event_count }) {
  const cells = event_count
    ? [formatTime(first_time), formatTime(last_time), `${event_count}`].map((t) => h("td", {}, t))
    : h("td", { colspan: 3 }, h("span", { class: "badge warning" }, "Absent"));
  return h("tr", {}, h("th", { scope: "row" }, createPersonLink(person)), cells);
}

function renderDay(day, items, presence) {
  const title = getDayStart(day).toLocaleDateString("en", { dateStyle: "full" });
  const { present = [], absent = [] } = Object.groupBy(items, getPresence);
  const visibleItems = { present, absent }[presence] ?? items;
  const headings = COLUMN_TITLES.map((text) => h("th", { scope: "col" }, text));
  const body = h("tbody", {}, visibleItems.map(renderItem));
  return h(
    "section",
    { class: "card stack attendance-day" },
    h(
      "div",
      { class: "row" },
      h("h2", { class: "grow" }, title),
      createMutedText(`${present.length} present · ${absent.length} absent`),
    ),
    visibleItems.length && h("table", {}, h("thead", {}, h("tr", {}, headings)), body),
  );
}

/** `retentionDays` is undefined if the key may not read it. */
function renderRetentionNotice(firstDay, retentionDays) {
  const consequence = "so an earlier day shows everyone as absent.";
  if (retentionDays === undefined) {
    const isToday = firstDay === formatDateInput(new Date());
    return !isToday && createNotice(`Events are kept for 30 days by default, ${consequence}`);
  }
  const message = `Events are kept for ${formatCount(retentionDays, "day")}, ${consequence}`;
  const hasExpiredDays = Date.now() - getDayStart(firstDay) > retentionDays * DAY_MS;
  return hasExpiredDays && createNotice(message, "warning");
}

export async function renderAttendancePage({ signal: pageSignal, viewState }) {
  const [sourceFilter, settings] = await Promise.all([
    createSourceFilter(viewState.source, pageSignal),
    fetchCollectionSettings(),
  ]);
  const dayInput = createDayInput(viewState.day ?? formatDateInput(new Date()), { required: true });
  const lastDayInput = createDayInput(viewState.lastDay);
  const presenceSelect = createSelect(PRESENCE_OPTIONS, viewState.presence);
  const results = h("div", { class: "stack" });
  let loadController;

  /** Throws an Error for the user if the days are not a valid range. */
  function readQuery() {
    const [since, until] = [dayInput.value, lastDayInput.value || dayInput.value];
    if (!dayInput.validity.valid || !lastDayInput.validity.valid)
      throw new Error("Choose a day up to today.");
    if (until < since) throw new Error("The last day is before the first.");
    if (getDayStart(until) >= getDayStart(since, MAX_RANGE_DAYS))
      throw new Error(`Choose at most ${MAX_RANGE_DAYS} days.`);
    return { since, until, timezone: TIME_ZONE, source: sourceFilter.input.value.trim() };
  }

  /** Resolves to the sections of the first days of the range, and a button for the next days. */
  async function renderBatch({ since, until, ...query }, signal) {
    const sections = [];
    let [day, itemCount] = [since, 0];
    while (day <= until && sections.length < BATCH_DAY_COUNT && itemCount < BATCH_ITEM_COUNT) {
      const items = await getAllItems("attendance", { ...query, date: day }, signal);
      if (!items.length) {
        const link = createLink("enroll", "Enroll someone", { class: "button primary" });
        return [createEmptyState("Nobody is enrolled yet", "Attendance lists everyone.", link)];
      }
      sections.push(renderDay(day, items, presenceSelect.value));
      itemCount += items.length;
      day = formatDateInput(getDayStart(day, 1));
    }
    const actionBar = createActionBar(
      createButton("Show more days", async () => {
        actionBar.replaceWith(...(await renderBatch({ ...query, since: day, until }, signal)));
      }),
    );
    return day <= until ? [...sections, actionBar] : sections;
  }

  async function showAttendance() {
    loadController?.abort();
    loadController = new AbortController();
    const signal = AbortSignal.any([pageSignal, loadController.signal]);
    const [day, lastDay, source, presence] = inputs.map(({ value }) => value);
    Object.assign(viewState, { day, lastDay, source, presence });
    try {
      const sections = await renderBatch(readQuery(), signal);
      signal.throwIfAborted();
      setChildren(results, renderRetentionNotice(day, settings?.event_retention_days), sections);
    } catch (error) {
      if (signal.aborted) return;
      setChildren(results, h("p", { class: "notice error", role: "alert" }, error.message));
    }
  }

  function downloadCsv() {
    const query = readQuery();
    const days = [...new Set([query.since, query.until])].join("-to-");
    return downloadFile("attendance", `attendance-${days}.csv`, { ...query, format: "csv" });
  }

  const inputs = [dayInput, lastDayInput, sourceFilter.input, presenceSelect];
  addFilterListener(inputs, showAttendance);
  await showAttendance();
  const subtitle = `Each person’s first and last time on each day, in ${TIME_ZONE} time.`;
  const filters = h(
    "div",
    { class: "event-filters" },
    createField("Day", dayInput),
    createField("Until (optional)", lastDayInput),
    sourceFilter.field,
    createField("Show", presenceSelect),
  );
  const downloadButton = createButton("Download CSV", downloadCsv);
  return [createHeading("Attendance", subtitle, downloadButton), filters, results];
}
