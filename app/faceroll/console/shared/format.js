// Formats the API's numbers, timestamps and codes for display.

const ADVICE_MESSAGES = {
  "too small": "The face is too small: come closer.",
  blurred: "It is blurred: hold still.",
  "too dark": "It is too dark: face the light.",
  "side-on": "The face is side-on: turn towards the camera.",
};
const PERCENT_FORMAT = new Intl.NumberFormat("en", {
  style: "percent",
  maximumSignificantDigits: 3,
});
const DATE_TIME_FORMAT = new Intl.DateTimeFormat("en", { dateStyle: "medium", timeStyle: "short" });

export const TIME_ZONE = DATE_TIME_FORMAT.resolvedOptions().timeZone;
export const DECISION_LABELS = { match: "Match", uncertain: "Not sure", unknown: "Unknown" };

export const formatAdvice = (codes) => codes.map((code) => ADVICE_MESSAGES[code] ?? code).join(" ");
export const formatScore = (score) => score?.toFixed(2) ?? "–";

export const formatPercent = (fraction) =>
  fraction === null ? "–" : PERCENT_FORMAT.format(fraction);

export const formatDate = (timestamp) =>
  new Date(timestamp).toLocaleDateString("en", { dateStyle: "medium" });

export const formatTime = (timestamp) =>
  new Date(timestamp).toLocaleTimeString("en", { timeStyle: "short" });

export const formatDateTime = (timestamp) => DATE_TIME_FORMAT.format(new Date(timestamp));

export const formatTimeRange = (start, end) =>
  DATE_TIME_FORMAT.formatRange(new Date(start), new Date(end));

export const formatCount = (count, singular, plural = `${singular}s`) =>
  `${count.toLocaleString("en")} ${count === 1 ? singular : plural}`;

/** Two people can have the same name, so every mention of a person includes the external id. */
export const formatPerson = ({ name, external_id }) =>
  external_id ? `${name} (${external_id})` : name;

/** Returns the local date as YYYY-MM-DD, the value of an `<input type="date">`. */
export function formatDateInput(timestamp) {
  const date = new Date(timestamp);
  return new Date(date - date.getTimezoneOffset() * 60_000).toISOString().slice(0, 10);
}

/** The API stores a plain date as midnight UTC, which must be the same day in every time zone. */
export function formatConsentDateInput(timestamp) {
  const [date, time] = new Date(timestamp).toISOString().split("T");
  return time === "00:00:00.000Z" ? date : formatDateInput(timestamp);
}

export function formatConsent({ given_at, purpose, reference }) {
  const date = formatDate(`${formatConsentDateInput(given_at)}T00:00`);
  return [`Given ${date}`, purpose, reference].filter(Boolean).join(" · ");
}
