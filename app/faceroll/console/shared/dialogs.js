// Modal dialogs. Each resolves to the user's input, or to undefined when cancelled.

import { getJson } from "./api.js";
import {
  createActionBar,
  createButton,
  createField,
  createForm,
  createMutedText,
  createNameInput,
  createSearchInput,
  createSubmitButton,
  h,
  setChildren,
} from "./dom.js";
import { renderPersonSummary } from "./face-chip.js";
import { isConsentRequired, PersonFields } from "./person-fields.js";

const MAX_SEARCH_RESULTS = 20;

/**
 * `renderContent(closeDialog, cancelButton, submitDialog)` returns the body. `closeDialog(value)`
 * resolves to `value`. `submitDialog(action)` resolves to the result of `action()`; if that throws,
 * the dialog stays open with its input, and the calling button or form shows the error in it.
 */
export function showDialog(title, renderContent) {
  const { promise, resolve } = Promise.withResolvers();
  const dialog = h("dialog", { "aria-label": title });
  const errorPanel = h("div", { role: "alert" });
  let pendingResult = null;

  function closeDialog(value) {
    dialog.close();
    resolve(value);
  }
  async function submitDialog(action) {
    if (pendingResult) return;
    errorPanel.replaceChildren();
    pendingResult = (async () => action())();
    try {
      closeDialog(await pendingResult);
    } finally {
      pendingResult = null;
    }
  }
  dialog.addEventListener("close", () => {
    dialog.remove();
    // Cancelling cannot recall a request that was sent, so the caller still receives its result.
    resolve(pendingResult?.catch(() => {}));
  });
  const cancelButton = createButton("Cancel", () => dialog.close());
  const content = renderContent(closeDialog, cancelButton, submitDialog);
  setChildren(dialog, h("h2", {}, title), errorPanel, content);
  document.body.append(dialog);
  dialog.showModal();
  return promise;
}

/** Resolves to the result of `onSubmit()`. If that throws, `fields` keep their input. */
export const showFormDialog = (title, fields, submitLabel, onSubmit) =>
  showDialog(title, (_, cancelButton, submitDialog) => {
    const actionBar = createActionBar(cancelButton, createSubmitButton(submitLabel));
    return createForm(() => submitDialog(onSubmit), {}, fields, actionBar);
  });

/** `message` is a string or nodes. */
export const confirmAction = (title, message, confirmLabel) =>
  showDialog(title, (closeDialog, cancelButton) => [
    typeof message === "string" ? createMutedText(message) : message,
    createActionBar(
      cancelButton,
      createButton(confirmLabel, () => closeDialog(true), { class: "primary danger" }),
    ),
  ]);

/** Rejects with an AbortError if the user cancels, which keeps a calling form dialog open. */
export async function requireConfirmation(title, message, confirmLabel) {
  if (!(await confirmAction(title, message, confirmLabel)))
    throw new DOMException("The user cancelled the confirmation.", "AbortError");
}

/** Shows `secret`, which the API returns only once, in a field named `label`. */
export function showSecretDialog(label, secret) {
  const input = h("input", { readonly: true, value: secret, onfocus: () => input.select() });
  const copyButton = createButton("Copy", async () => {
    await navigator.clipboard.writeText(secret);
    copyButton.textContent = "Copied";
  });
  return showDialog(`Copy the ${label.toLowerCase()} now`, (closeDialog) => [
    createMutedText("It is shown only this once."),
    createField(label, input),
    createActionBar(
      navigator.clipboard && copyButton, // undefined outside a secure context
      createButton("Done", closeDialog, { class: "primary" }),
    ),
  ]);
}

export function confirmSampleDeletion() {
  const message = "It is erased for good. The person stays enrolled.";
  return confirmAction("Delete this photo?", message, "Delete");
}

/** Resolves to the name, or to the result of `onSubmit(name)`. */
export function promptForName(title, submitLabel, initialValue, onSubmit = (name) => name) {
  const input = createNameInput({ value: initialValue, pattern: ".*\\S.*" });
  const submitName = () => onSubmit(input.value.trim());
  return showFormDialog(title, createField("Name", input), submitLabel, submitName);
}

/** Resolves to `{ name, external_id, consent, expires_at }`, which start as `initialValues`. */
export function promptForPersonValues(initialValues, requiresConsent) {
  const nameInput = createNameInput({ value: initialValues.name, pattern: ".*\\S.*" });
  const fields = new PersonFields(initialValues, { requiresConsent });
  const readValues = () => ({ name: nameInput.value.trim(), ...fields.getValues() });
  const content = [createField("Name", nameInput), fields.element];
  return showFormDialog("Who is this?", content, "Enroll", readValues);
}

/** Returns a hidden `form` for a new person, and `setName(name)`, which shows it unless empty. */
function createNewPersonForm(onSubmit, requiresConsent) {
  const fields = new PersonFields({}, { requiresConsent });
  const submitButton = createSubmitButton();
  let name;
  async function submitForm() {
    try {
      await onSubmit({ name, ...fields.getValues() });
    } catch (error) {
      if (error.code === "consent_required") fields.requireConsent();
      throw error;
    }
  }
  const title = h("h3", {}, "Or a new person");
  const props = { class: "new-person", hidden: true };
  const form = createForm(submitForm, props, title, fields.element, submitButton);
  function setName(newName) {
    name = newName;
    form.hidden = !name;
    submitButton.textContent = `Enroll as “${name}”`;
  }
  return { form, setName };
}

/**
 * Resolves to a person or, with `allowNew`, possibly to the values of a person to create, which
 * have no `id`. With `onSelect`, resolves to the result of `onSelect(person)` instead.
 * `preview` is nodes to show above the search.
 */
export async function promptForPerson(title, { excludedId, allowNew, onSelect, preview } = {}) {
  const requiresConsent = allowNew && (await isConsentRequired());
  return showDialog(title, (_, cancelButton, submitDialog) => {
    const resultList = h("div", { class: "search-results" });
    const selectPerson = (person) => submitDialog(() => (onSelect ? onSelect(person) : person));
    const renderPerson = (person) =>
      createButton(renderPersonSummary(person), () => selectPerson(person), { class: "person" });
    // Only the server decides whether a name is taken.
    const newPerson = allowNew ? createNewPersonForm(selectPerson, requiresConsent) : null;

    async function searchPeople(query, signal) {
      try {
        const parameters = { q: query, limit: MAX_SEARCH_RESULTS };
        const { items, next } = await getJson("people", parameters, signal);
        const people = items.filter((person) => person.id !== excludedId);
        const emptyMessage = allowNew && !query ? "Type a name." : "Nobody found.";
        setChildren(
          resultList,
          people.map(renderPerson),
          next && createMutedText("Type more of the name to see others."),
          !people.length && createMutedText(emptyMessage),
        );
        newPerson?.setName(query);
      } catch (error) {
        if (!signal.aborted) setChildren(resultList, createMutedText(error.message));
      }
    }

    const searchInput = createSearchInput(searchPeople, { placeholder: "Search by name or ID" });
    const searchField = createField("Name", searchInput);
    return [preview, searchField, resultList, newPerson?.form, createActionBar(cancelButton)];
  });
}
