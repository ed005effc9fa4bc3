import { encodePath, getJson } from "../shared/api.js";
import {
  createHeading,
  createLink,
  createMutedText,
  createNotice,
  h,
  renderCodeSpans,
  renderPersonName,
  setChildren,
} from "../shared/dom.js";
import { formatCount, formatPercent, formatScore } from "../shared/format.js";
import { METHOD_LABELS, NULL_RATE_TEXT, renderRetrainPanel } from "../shared/retrain-panel.js";
import { hasRole, session } from "../shared/session.js";

const STATUS_POLL_INTERVAL_MS = 1000;
const MAX_DAMAGED_SAMPLE_LOOKUPS = 20; // one request each
const DAMAGE_NOTICE_PATTERN = /\d+ stored samples are damaged.*?again\./;
const PROFILE_DESCRIPTIONS = {
  classic: "Compares faces by GOM alone. For people who face one camera.",
  fused: "Compares faces with a neural network, helped by GOM. For everyday photos.",
};

function renderMetric(label, value, description) {
  const definition = h("dd", {}, value, h("small", {}, description));
  return h("div", { class: "card" }, h("dt", {}, label), definition);
}

const renderMetricGroup = (title, description, ...metrics) =>
  h(
    "section",
    { class: "stack" },
    h("div", {}, h("h2", {}, title), createMutedText(description)),
    h("dl", { class: "metrics" }, metrics),
  );

function describeFpir(fpir) {
  if (!fpir) return "How often a stranger is given someone’s name.";
  const attemptCount = Number((1 / fpir).toPrecision(2)).toLocaleString("en");
  return `About 1 in ${attemptCount} photos of a stranger is given someone’s name.`;
}

function describeFnir(fnir) {
  const description = "How often an enrolled person is left unnamed";
  return fnir === null ? `${description}: ${NULL_RATE_TEXT}.` : `${description}.`;
}

function renderErrorRates(status) {
  const { expected_false_match_rate: fpir, expected_miss_rate: fnir } = status;
  return renderMetricGroup(
    "How often it errs",
    "Estimated from the enrolled photos. Photos from another camera or other light can do worse.",
    renderMetric("Expected false matches", formatPercent(fpir), describeFpir(fpir)),
    renderMetric("Expected misses", formatPercent(fnir), describeFnir(fnir)),
    renderMetric(
      "Score for a match",
      formatScore(status.threshold),
      "The similarity, from 0 to 1, that a face needs to get a name. It is not a probability.",
    ),
    renderMetric(
      "Validation",
      status.validation_photos.toLocaleString("en"),
      "Enrolled photos that were held back and then identified, as a test.",
    ),
  );
}

const renderScoring = (status) =>
  renderMetricGroup(
    "How it scores a face",
    "A weight is a share of the score. It is 0% until validation shows that it helps.",
    renderMetric("Profile", status.profile, PROFILE_DESCRIPTIONS[status.profile]),
    status.embedder && renderMetric("Embedder", status.embedder, "The neural network in use."),
    renderMetric(
      "Method",
      METHOD_LABELS[status.method],
      `Learns what tells these people apart. Model version\u00a0${status.version}.`,
    ),
    renderMetric(
      "Re-ranker’s weight",
      formatPercent(status.rerank_weight),
      "The method’s second look at the closest candidates.",
    ),
    renderMetric(
      "GOM’s weight",
      formatPercent(status.gom_weight),
      [
        "GOM compares the fine texture of two faces.",
        status.profile === "classic" && " In this profile it has no separate weight.",
      ],
    ),
  );

async function renderDamageNotice(sampleIds, signal) {
  // A sample can be deleted between the two requests.
  const findSample = (id) => getJson(encodePath`samples/${id}`, {}, signal).catch(() => null);
  const samples = await Promise.all(sampleIds.slice(0, MAX_DAMAGED_SAMPLE_LOOKUPS).map(findSample));
  const samplesByPersonId = Map.groupBy(samples.filter(Boolean), ({ person }) => person.id);
  const links = [...samplesByPersonId].map(([personId, personSamples], index) => {
    const query = new URLSearchParams(personSamples.map(({ id }) => ["damaged", id]));
    const label = renderPersonName(personSamples[0].person);
    return [index > 0 && ", ", createLink(`person/${personId}/${query}`, label)];
  });
  const countText = formatCount(sampleIds.length, "stored photo is", "stored photos are");
  const message = [
    `${countText} damaged and cannot be matched. Delete and replace the damaged photos`,
    links.length && [" of ", links],
    sampleIds.length > MAX_DAMAGED_SAMPLE_LOOKUPS ? ", then return here for the rest." : ".",
  ];
  return createNotice(message, "warning");
}

const describeMove = (status) =>
  status.moving_to === status.profile && status.moving_to_embedder
    ? `Moving to the ${status.moving_to_embedder} embedder.`
    : `Moving to the ${status.moving_to} profile.`;

function renderStatus(status, damageNotice) {
  // The banner and `damageNotice` each replace one part of the server's notice.
  const notice = status.notice
    ?.replace(session.principal?.notice ?? "", "")
    .replace(DAMAGE_NOTICE_PATTERN, "")
    .trim();
  return [
    damageNotice,
    notice && createNotice(renderCodeSpans(notice), "warning"),
    status.moving_to && createNotice(describeMove(status)),
    status.pending && createNotice(`Still learning ${formatCount(status.pending, "change")}.`),
    renderErrorRates(status),
    renderScoring(status),
    status.summary && createNotice(status.summary),
  ];
}

export async function renderModelPage({ signal }) {
  const subtitle = h("span");
  const statusPanel = h("div", { class: "stack model-status" });
  let pollTimer;

  function scheduleRefresh(delayMs = STATUS_POLL_INTERVAL_MS) {
    clearTimeout(pollTimer);
    // After a failed poll the last status stays visible, and the next poll retries.
    if (!signal.aborted)
      pollTimer = setTimeout(() => refreshStatus().catch(() => scheduleRefresh()), delayMs);
  }

  async function refreshStatus() {
    const status = await getJson("model", {}, signal);
    const damagedIds = status.damaged_samples;
    const damageNotice = damagedIds.length && (await renderDamageNotice(damagedIds, signal));
    const personCountText = formatCount(status.people, "person", "people");
    const countText = `${personCountText} from ${formatCount(status.samples, "photo")}`;
    setChildren(subtitle, `What faceroll has learned about ${countText}. It updates by itself.`);
    setChildren(statusPanel, renderStatus(status, damageNotice));
    if (status.pending || status.moving_to) scheduleRefresh();
    return status;
  }

  const { method } = await refreshStatus();
  return [
    createHeading("Model", subtitle),
    statusPanel,
    hasRole("admin") && (await renderRetrainPanel(method, () => scheduleRefresh(0), signal)),
  ];
}
