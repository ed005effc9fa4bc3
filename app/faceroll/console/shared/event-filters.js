// The source and day filters of the Events and Attendance pages.

import { getJson } from "./api.js";
import { createField, createNameInput, h } from "./dom.js";
import { formatDateInput } from "./format.js";

export const MAX_SOURCE_LENGTH = 64;
const MIN_DAY = "2000-01-01"; // rejects a partly typed year
const SUGGESTION_EVENT_COUNT = 200;

/** Returns the local midnight that starts `day`, a YYYY-MM-DD, plus `offsetDays`. */
export function getDayStart(day, offsetDays = 0) {
  const date = new Date(`${day}T00:00`);
  date.setDate(date.getDate() + offsetDays); // not 24 hours across a daylight saving change
  return date;
}

export const createDayInput = (value, props) =>
  h("input", { type: "date", min: MIN_DAY, max: formatDateInput(new Date()), value, ...props });

/** Returns a text `input` in its `field`, which suggests the sources of the latest events. */
export async function createSourceFilter(value, signal) {
  const { items } = await getJson("events", { limit: SUGGESTION_EVENT_COUNT }, signal);
  const sources = [...new Set(items.map(({ source }) => source))].sort();
  const options = sources.map((source) => h("option", { value: source }));
  const input = createNameInput({
    type: "search",
    required: false,
    maxlength: MAX_SOURCE_LENGTH,
    placeholder: "All sources",
    list: "sources",
    value,
  });
  const field = [createField("Source", input), h("datalist", { id: "sources" }, options)];
  return { input, field };
}

/** Calls `listener` when the user commits a change to one of `inputs`, or clears it. */
export function addFilterListener(inputs, listener) {
  const serializeValues = () => JSON.stringify(inputs.map(({ value }) => value));
  let previousValues = serializeValues();
  function handleChange() {
    if (previousValues === serializeValues()) return;
    previousValues = serializeValues();
    listener();
  }
  for (const input of inputs) {
    input.addEventListener("change", handleChange);
    // Typing fires an InputEvent with a type; choosing a suggestion or clearing does not.
    input.addEventListener("input", ({ inputType }) => {
      if (!input.value || !inputType || inputType === "insertReplacementText") handleChange();
    });
  }
}
