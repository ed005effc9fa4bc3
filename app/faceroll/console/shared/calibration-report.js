// Displays a liveness calibration's error rates beside the default's.

import { createMutedText, createNotice, h } from "./dom.js";
import { formatCount, formatPercent } from "./format.js";

const OUTCOME_MESSAGES = {
  beats_default: "Kept. It beats the default on these examples, and is in use.",
  default_is_as_good: "Not kept. The default is at least as good here, and stays in use.",
  too_few_examples:
    "Not kept yet, so the default stays in use. It needs a live face and a print or a screen, " +
    "each from several distances and angles.",
  not_separable:
    "Not kept, so the default stays in use: the live faces and the attacks look alike. " +
    "If one was shown at the wrong step, delete this calibration and start over.",
};
const OUTCOME_SEVERITIES = { beats_default: "success", default_is_as_good: "" };
const RATE_LABELS = {
  apcer: "Photos and screens that get in",
  bpcer: "Live faces turned away",
};
const SKIP_LABELS = {
  no_face: "without a face",
  poor_quality: "too small, blurred or cut off",
  duplicate: "identical to another",
};

function renderRateTable(calibration) {
  const renderRow = ([rate, label]) =>
    h(
      "tr",
      {},
      h("th", { scope: "row" }, label),
      h("td", {}, formatPercent(calibration[rate])),
      h("td", {}, formatPercent(calibration[`default_${rate}`])),
    );
  const titles = ["At a door", "Calibrated", "Default"];
  const head = h("tr", {}, titles.map((title) => h("th", { scope: "col" }, title)));
  const body = h("tbody", {}, Object.entries(RATE_LABELS).map(renderRow));
  return h("table", { class: "calibration-rates" }, h("thead", {}, head), body);
}

function formatSkippedFrames(skipped) {
  const groups = Map.groupBy(skipped, ({ reason }) => SKIP_LABELS[reason] ?? "unreadable");
  const counts = [...groups].map(([label, { length }]) => `${length} ${label}`);
  return `${formatCount(skipped.length, "frame")} not used: ${counts.join("; ")}.`;
}

/** `calibration.skipped` is present only in the response to new examples. */
export function renderCalibrationReport(calibration) {
  const { reason, detail, apcer, live_count, attack_count, skipped } = calibration;
  const counts = [formatCount(live_count, "live example"), formatCount(attack_count, "attack")];
  const hasRates = apcer !== null;
  const caveat = hasRates && " Other people, prints and lighting may do worse.";
  return [
    createNotice(OUTCOME_MESSAGES[reason] ?? detail, OUTCOME_SEVERITIES[reason] ?? "warning"),
    hasRates && renderRateTable(calibration),
    createMutedText(`From ${counts.join(" and ")}.`, caveat),
    skipped?.length && createMutedText(formatSkippedFrames(skipped)),
  ];
}
