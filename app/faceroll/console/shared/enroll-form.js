// The Enroll page's inputs, which describe the person whom the next face is stored for.

import { promptForPersonValues } from "./dialogs.js";
import { createField } from "./dom.js";
import { NameField } from "./name-field.js";
import { PersonFields } from "./person-fields.js";

export class EnrollForm {
  #isUsed; // the values describe an enrolled person
  #isNameEdited = false; // since the values were last read

  /** `person` is the one to add photos to, if any. */
  constructor(person, requiresConsent) {
    const { name, external_id, consent } = person ?? {};
    this.nameField = new NameField(name);
    this.fields = new PersonFields({ external_id, consent }, { requiresConsent });
    this.elements = [createField("Name", this.nameField.input), this.fields.element];
    this.#isUsed = Boolean(person);
    const { externalIdInput } = this.fields;
    this.nameField.input.addEventListener("input", () => {
      this.#isNameEdited = true;
      this.#clearUsedValues();
    });
    externalIdInput.addEventListener("input", () => this.#clearUsedValues(externalIdInput.value));
  }

  /** Call it after an enrollment, during which the user may have typed the next name. */
  markUsed() {
    this.#isUsed = true;
    if (this.#isNameEdited) this.#clearUsedValues();
  }

  /** One person's id, consent and expiry must not carry over to the next. */
  #clearUsedValues(external_id) {
    if (this.#isUsed) this.fields.setValues({ external_id });
    this.#isUsed = false;
  }

  reset() {
    this.#setValues({ name: "" });
    this.nameField.input.focus();
  }

  #getValues() {
    return { name: this.nameField.input.value.trim(), ...this.fields.getValues() };
  }

  #setValues(values) {
    this.nameField.input.value = values.name;
    this.fields.setValues(values);
    this.#isUsed = this.#isNameEdited = false;
  }

  /** Edits the values in a dialog. Resolves to them, or to undefined if the user cancels. */
  async promptForValues() {
    const current = this.#getValues();
    const initialValues = this.#isUsed ? { name: current.name } : current;
    const values = await promptForPersonValues(initialValues, this.fields.requiresConsent);
    if (values) this.#setValues(values);
    return values;
  }

  /** Resolves to the values, after a prompt if they are incomplete. See `NameField.readName`. */
  async readValues(signal, onWait) {
    const name = await this.nameField.readName(signal, onWait);
    this.#isNameEdited = false;
    return name && this.fields.isValid ? this.#getValues() : this.promptForValues();
  }
}
