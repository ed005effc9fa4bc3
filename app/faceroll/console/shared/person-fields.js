// The inputs for a person's external id, consent and expiry.

import { addHint, createCheckboxField, createField, createNameInput, h } from "./dom.js";
import { formatConsentDateInput, formatDateInput, TIME_ZONE } from "./format.js";
import { fetchCollectionSettings } from "./settings.js";

const MAX_CONSENT_TEXT_LENGTH = 1000;
const MAX_DATE = "9998-01-01"; // the API rejects a later year

/** Resolves to false for a role that cannot list collections. It gets `consent_required` later. */
export async function isConsentRequired() {
  return (await fetchCollectionSettings())?.require_consent ?? false;
}

function getTomorrow() {
  const date = new Date();
  date.setDate(date.getDate() + 1);
  return date;
}

const createConsentTextInput = (placeholder) =>
  h("input", { maxlength: MAX_CONSENT_TEXT_LENGTH, placeholder });

export class PersonFields {
  externalIdInput = createNameInput({ required: false, placeholder: "Such as a staff number" });
  #consentCheckbox = h("input", { type: "checkbox", onchange: () => this.#updateConsentPanel() });
  #consentDateInput = h("input", { type: "date", required: true });
  #purposeInput = createConsentTextInput("Optional");
  #referenceInput = createConsentTextInput("Form no., optional");
  #expiryInput = h("input", { type: "date", max: MAX_DATE });
  #consentPanel;
  #disclosure;
  #initialValues;

  /** With `isEditing`, every input is visible, and the expiry may be in the past. */
  constructor(values, { requiresConsent, isEditing } = {}) {
    if (!isEditing) this.#expiryInput.min = formatDateInput(getTomorrow());
    this.#consentPanel = h(
      "fieldset",
      { class: "stack consent-fields" },
      createField("Given on", this.#consentDateInput),
      createField("Purpose", this.#purposeInput),
      createField("Reference", this.#referenceInput),
    );
    const expiryHint =
      `At the start of that day (${TIME_ZONE}), ` +
      "the person and their photos are erased for good.";
    const section = h(
      "div",
      { class: "stack" },
      createCheckboxField("Consent was given", this.#consentCheckbox),
      this.#consentPanel,
      addHint(createField("Erase on (optional)", this.#expiryInput), expiryHint),
    );
    this.#disclosure = h("details", {}, h("summary", {}, "Consent and expiry"));
    this.element = h(
      "div",
      { class: "stack" },
      createField("ID (optional)", this.externalIdInput),
      isEditing ? section : this.#disclosure,
    );
    if (!isEditing) this.#disclosure.append(section);
    // The browser cannot report an invalid input inside a closed <details>.
    section.addEventListener("invalid", () => (this.#disclosure.open = true), { capture: true });
    this.setValues(values);
    if (requiresConsent) this.requireConsent();
  }

  get requiresConsent() {
    return this.#consentCheckbox.required;
  }

  get isValid() {
    return !this.element.querySelector("input:invalid");
  }

  requireConsent() {
    this.#consentCheckbox.required = this.#disclosure.open = true;
    this.#consentCheckbox.nextSibling.textContent = "Consent was given (required)";
  }

  setValues({ external_id = null, consent = null, expires_at = null } = {}) {
    this.#initialValues = { external_id, consent, expires_at };
    this.externalIdInput.value = external_id ?? "";
    this.#consentCheckbox.checked = consent !== null;
    this.#consentDateInput.defaultValue = formatConsentDateInput(consent?.given_at ?? new Date());
    this.#expiryInput.defaultValue = expires_at ? formatDateInput(expires_at) : "";
    for (const input of [this.#consentDateInput, this.#expiryInput])
      input.value = input.defaultValue;
    this.#purposeInput.value = consent?.purpose ?? "";
    this.#referenceInput.value = consent?.reference ?? "";
    this.#disclosure.open ||= Boolean(consent || expires_at);
    this.#updateConsentPanel();
  }

  /** Returns `{ external_id, consent, expires_at }`. An unchanged date keeps its time of day. */
  getValues() {
    const initial = this.#initialValues;
    const isUnchanged = (input) => input.value === input.defaultValue;
    const consent = {
      given_at:
        (isUnchanged(this.#consentDateInput) && initial.consent?.given_at) ||
        `${this.#consentDateInput.value}T00:00:00Z`,
      purpose: this.#purposeInput.value.trim() || null,
      reference: this.#referenceInput.value.trim() || null,
    };
    const { value: externalId } = this.externalIdInput;
    const expiry = new Date(`${this.#expiryInput.value}T00:00`).toJSON(); // null if it is empty
    return {
      external_id: externalId === initial.external_id ? externalId : externalId.trim() || null,
      consent: this.#consentCheckbox.checked ? consent : null,
      expires_at: isUnchanged(this.#expiryInput) ? initial.expires_at : expiry,
    };
  }

  #updateConsentPanel() {
    this.#consentPanel.hidden = this.#consentPanel.disabled = !this.#consentCheckbox.checked;
  }
}
