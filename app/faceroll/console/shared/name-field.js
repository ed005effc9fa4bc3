// The Enroll page's name input, which stays editable while photos are being enrolled.

import { createNameInput } from "./dom.js";

export class NameField {
  #pendingEdit = null; // the resolvers of an edit that Enter or a blur has yet to commit

  constructor(value) {
    this.input = createNameInput({ value, autofocus: true, pattern: ".*\\S.*" });
    this.input.addEventListener("input", () => (this.#pendingEdit ??= Promise.withResolvers()));
    this.input.addEventListener("blur", () => this.commitEdit());
    this.input.addEventListener("keydown", ({ key, isComposing }) => {
      if (key === "Enter" && !isComposing) this.commitEdit();
    });
  }

  get isEditing() {
    return this.#pendingEdit !== null;
  }

  commitEdit() {
    this.#pendingEdit?.resolve();
    this.#pendingEdit = null;
  }

  /** Resolves to the name, or to "" if none is given. Calls `onWait` if it is partly typed. */
  async readName(signal, onWait) {
    if (this.#pendingEdit) {
      onWait();
      signal.addEventListener("abort", () => this.commitEdit());
      await this.#pendingEdit.promise;
    }
    signal.throwIfAborted();
    return this.input.value.trim();
  }
}
