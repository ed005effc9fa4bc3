// The retrain form, with the progress or the report of the collection's latest retrain job.

import { getJson, postJson } from "./api.js";
import {
  createField,
  createForm,
  createMutedText,
  createNotice,
  createSelect,
  createSubmitButton,
  h,
  setChildren,
  sleep,
} from "./dom.js";
import { formatCount, formatDateTime, formatPercent, formatScore } from "./format.js";

const POLL_INTERVAL_MS = 400;
const RETRY_DELAY_MS = 2000;

export const METHOD_LABELS = {
  iknda: "IKNDA",
  giltsa: "GILTSA",
  it2flda: "IT2FLDA",
  f2dlda: "F2DLDA",
};
export const NULL_RATE_TEXT = "too few photos to estimate";

const formatRate = (rate) => (rate === null ? h("small", {}, NULL_RATE_TEXT) : formatPercent(rate));
const isUnfinished = (job) => job?.state === "queued" || job?.state === "running";

const REPORT_ROWS = [
  { label: "Named rightly", field: "named_right", formatValue: formatRate },
  { label: "Right person ranked first", field: "rank1", formatValue: formatRate },
  { label: "Score for a match", field: "threshold", formatValue: formatScore },
  { label: "Re-ranker’s weight", field: "rerank_weight", formatValue: formatPercent },
  { label: "GOM’s weight", field: "gom_weight", formatValue: formatPercent },
];

function renderReport({ report: { before, after }, method, created_at }) {
  const headers = ["Measure", "Before", "After"].map((label) => h("th", { scope: "col" }, label));
  const rows = REPORT_ROWS.map(({ label, field, formatValue }) => {
    const values = [before, after].map((metrics) => formatValue(metrics[field] ?? null));
    const cells = values.map((value) => h("td", {}, value));
    return h("tr", {}, h("th", { scope: "row" }, label), cells);
  });
  const heldOutText = formatCount(after.photos_held_back, "held-back photo");
  const testText = after.photos_held_back ? `, and tested on ${heldOutText}` : "";
  const title = `Retrained with ${METHOD_LABELS[method]} on ${formatDateTime(created_at)}`;
  return [
    createNotice(`${title}${testText}.`, "success"),
    h("table", {}, h("thead", {}, h("tr", {}, headers)), h("tbody", {}, rows)),
    before.summary !== after.summary && [
      before.summary && createMutedText(`Before: ${before.summary}`),
      after.summary && createMutedText(`After: ${after.summary}`),
    ],
  ];
}

function renderOutcome(job) {
  if (job.report) return renderReport(job);
  const title = `The retrain of ${formatDateTime(job.created_at)} failed`;
  return createNotice(`${title}. The previous model is still in use.`, "error");
}

export async function renderRetrainPanel(currentMethod, onFinish, signal) {
  let job = await getJson("admin/retrain", {}, signal);
  const selectedMethod = isUnfinished(job) ? job.method : currentMethod;
  const methodSelect = createSelect(Object.entries(METHOD_LABELS), selectedMethod);
  const submitButton = createSubmitButton("Retrain");
  const resultPanel = h("div", { class: "stack", "aria-live": "polite" });

  /** Polls until `job` ends. The job outlives a failed poll, so the polling does too. */
  async function trackJob() {
    const progressBar = h("progress", { "aria-label": "Retraining" });
    const statusText = createMutedText();
    const runningText = "Retraining. It goes on if you leave this page.";
    setChildren(resultPanel, progressBar, setChildren(statusText, runningText));
    submitButton.disabled = methodSelect.disabled = true;
    while (isUnfinished(job) && !signal.aborted) {
      if (job.progress) progressBar.value = job.progress;
      await sleep(POLL_INTERVAL_MS);
      try {
        job = await getJson("admin/retrain", {}, signal);
        if (statusText.textContent !== runningText) statusText.textContent = runningText;
      } catch (error) {
        statusText.textContent = error.message;
        await sleep(RETRY_DELAY_MS);
      }
    }
    if (signal.aborted) return;
    submitButton.disabled = methodSelect.disabled = false;
    setChildren(resultPanel, job && renderOutcome(job));
    onFinish();
  }

  async function requestRetrain() {
    job = await postJson("admin/retrain", { method: methodSelect.value });
    trackJob();
  }

  if (isUnfinished(job)) trackJob();
  else setChildren(resultPanel, job && renderOutcome(job));
  return createForm(
    requestRetrain,
    { class: "card stack" },
    h("h2", {}, "Retrain"),
    createMutedText(
      "Searches for better settings while recognition goes on. New people need no retrain. ",
      "IKNDA is the default method, and the only one that learns a new photo without a refit.",
    ),
    h("div", { class: "field-row" }, createField("Method", methodSelect), submitButton),
    resultPanel,
  );
}
