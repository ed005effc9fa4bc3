import { deleteResource, encodePath, getAllItems, patchJson, postJson } from "../shared/api.js";
import { confirmAction, requireConfirmation, showFormDialog } from "../shared/dialogs.js";
import {
  addHint,
  createActionBar,
  createButton,
  createCheckboxField,
  createField,
  createHeading,
  createMutedText,
  createNameInput,
  h,
  rerenderPage,
  showToast,
} from "../shared/dom.js";
import { formatCount, formatPercent } from "../shared/format.js";
import { createCollectionLivenessField, LIVENESS_MODE_LABELS } from "../shared/liveness.js";
import { isSelectedCollection, session } from "../shared/session.js";

const MAX_RETENTION_DAYS = 36_500;
const CONSENT_HINT = "Anyone already enrolled stays. The People page lists those without it.";
const RETENTION_HINT =
  "Anyone not enrolled or recognised for this long is erased for good. " +
  "The period starts for everyone when you switch it on.";
const UNKNOWN_RETENTION_HINT = "At 0, a stranger’s visit is recorded without their face.";
// The settings that erase events or their faces, each with its plural noun and its default.
const EVENT_RETENTIONS = [
  { setting: "event_retention_days", noun: "events", defaultDays: 30 },
  {
    setting: "unknown_retention_days",
    noun: "strangers’ faces",
    defaultDays: 0,
    hint: UNKNOWN_RETENTION_HINT,
  },
];

/** Returns the `field`, and `readEntry()`, which confirms a shorter period first. */
function createEventRetentionField({ setting, noun, defaultDays, hint }, collection) {
  const savedDays = collection[setting];
  const range = { min: 0, max: MAX_RETENTION_DAYS, step: "any" };
  const value = savedDays ?? defaultDays;
  const input = h("input", { type: "number", required: true, ...range, value });
  const field = createField(`Keep ${noun} for, in days`, input);
  async function readEntry() {
    const days = input.valueAsNumber;
    if (days < savedDays) {
      const period = formatCount(days, "day");
      const message = `All ${noun}${days ? ` older than ${period}` : ""} are erased for good.`;
      await requireConfirmation(`Keep ${noun} for ${period}?`, message, "Shorten and erase");
    }
    return [setting, days];
  }
  return { field: hint ? addHint(field, hint) : field, readEntry };
}

function confirmShorterRetention(days) {
  const period = formatCount(days, "day");
  const message = `Anyone not enrolled or recognised in the last ${period} is erased for good.`;
  return requireConfirmation(`Shorten the period to ${period}?`, message, "Shorten and erase");
}

function promptForSettings(title, submitLabel, saveSettings, collection = {}) {
  const { name, false_match_rate: targetFpir, person_retention_days: retentionDays } = collection;
  const nameInput = createNameInput({ value: name, readonly: name === "default" });
  // toPrecision removes the rounding error of the multiplication, as in 100 * 0.007.
  const value = targetFpir && Number((100 * targetFpir).toPrecision(6));
  const percentInput = h("input", { type: "number", min: 1e-7, max: 50, step: "any", value });
  const consentCheckbox = h("input", { type: "checkbox", checked: collection.require_consent });
  const daysInput = h("input", {
    type: "number",
    min: Math.min(1, retentionDays ?? 1), // the API also accepts a fraction of a day
    max: MAX_RETENTION_DAYS,
    step: "any",
    value: retentionDays,
  });
  const eventRetentions = EVENT_RETENTIONS.map((r) => createEventRetentionField(r, collection));
  const liveness = createCollectionLivenessField(collection.liveness);
  const fields = [
    createField("Name", nameInput),
    createField("Strangers who may get a name, in % (optional)", percentInput),
    liveness.field,
    addHint(createCheckboxField("Require consent for new people", consentCheckbox), CONSENT_HINT),
    addHint(createField("Erase people unseen for, in days (optional)", daysInput), RETENTION_HINT),
    eventRetentions.map(({ field }) => field),
  ];
  return showFormDialog(title, fields, submitLabel, async () => {
    const days = daysInput.value ? daysInput.valueAsNumber : null;
    if (days && days < retentionDays) await confirmShorterRetention(days);
    const entries = await Array.fromAsync(eventRetentions, ({ readEntry }) => readEntry());
    return saveSettings({
      ...Object.fromEntries(entries),
      name: nameInput.value === name ? undefined : nameInput.value,
      false_match_rate: percentInput.value ? percentInput.value / 100 : undefined,
      liveness: liveness.select.value,
      require_consent: consentCheckbox.checked,
      person_retention_days: days,
    });
  });
}

function formatSettings(collection) {
  const { profile, false_match_rate, require_consent, person_retention_days: days } = collection;
  const settings = [
    `${profile} profile`,
    `up to ${formatPercent(false_match_rate)} false matches`,
    collection.liveness !== "off" && LIVENESS_MODE_LABELS[collection.liveness],
    require_consent && "consent required",
    days && `erases people unseen for ${formatCount(days, "day")}`,
    ...EVENT_RETENTIONS.filter(({ setting }) => collection[setting]).map(
      ({ setting, noun }) => `keeps ${noun} ${formatCount(collection[setting], "day")}`,
    ),
  ];
  return settings.filter(Boolean).join(" · ");
}

/** Selects `collection`, or the default one, and opens its start page. */
export function openCollection(collection) {
  session.selectCollection(collection);
  history.pushState(null, "", "#/");
  rerenderPage();
}

function renderCollection(collection) {
  const { name } = collection;
  const path = encodePath`collections/${name}`;
  const isActive = isSelectedCollection(collection);

  async function editCollection() {
    const saveSettings = (settings) => patchJson(path, settings);
    if (await promptForSettings(`Edit ${name}`, "Save", saveSettings, collection)) rerenderPage();
  }

  async function deleteCollection() {
    const message = "Everyone in it is erased for good, and so are the keys tied to it.";
    if (!(await confirmAction(`Delete ${name}?`, message, "Delete"))) return;
    await deleteResource(path);
    if (isActive) session.selectCollection();
    showToast(`${name} is deleted.`);
    rerenderPage();
  }

  const renderAction = (label, onClick, className) =>
    createButton(label, onClick, { class: className, "aria-label": `${label} ${name}` });
  const description = formatSettings(collection);
  return h(
    "li",
    { class: "card row" },
    h("div", { class: "grow" }, h("h2", {}, name), createMutedText(description)),
    createActionBar(
      isActive
        ? h("span", { class: "badge" }, "In use")
        : renderAction("Open", () => openCollection(collection)),
      renderAction("Edit", editCollection, "text-button"),
      name !== "default" && renderAction("Delete", deleteCollection, "text-button danger"),
    ),
  );
}

async function createCollection() {
  const saveSettings = (settings) => postJson("collections", settings);
  if (await promptForSettings("New collection", "Create", saveSettings)) rerenderPage();
}

export async function renderCollectionsPage() {
  const addButton =
    !session.principal.collection &&
    createButton("New collection", createCollection, { class: "primary" });
  const collections = await getAllItems("collections");
  return [
    createHeading("Collections", "Separate galleries, which share nothing.", addButton),
    h("ul", { class: "stack" }, collections.map(renderCollection)),
  ];
}
