// DOM construction and generic components.
// Child strings are inserted as text nodes and never parsed as HTML, which prevents XSS.

const TOAST_DURATION_MS = 4000;
const ERROR_TOAST_DURATION_MS = 10_000;
const SEARCH_DEBOUNCE_MS = 150;
const MAX_NAME_LENGTH = 200;

let hintCount = 0;

function initializeElement(element, props, children) {
  for (const [name, value] of Object.entries(props)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name === "style") Object.assign(element.style, value);
    else if (value === true) element.setAttribute(name, "");
    else if ((value ?? false) !== false) element.setAttribute(name, value);
  }
  return setChildren(element, children);
}

/** Creates an HTML element, with the name and signature of hyperscript's `h`. */
export const h = (tag, props = {}, ...children) =>
  initializeElement(document.createElement(tag), props, children);

export const createSvgElement = (tag, props = {}, ...children) =>
  initializeElement(document.createElementNS("http://www.w3.org/2000/svg", tag), props, children);

/** Replaces the children of `element`. Flattens arrays and skips falsy values. */
export function setChildren(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter(Boolean));
  return element;
}

/** Dispatches an event, because importing main.js from a page would be circular. */
export const rerenderPage = () => dispatchEvent(new Event("rerender"));

export const sleep = (delayMs) => new Promise((resolve) => setTimeout(resolve, delayMs));

/** Sleeps for `delayMs`, and then for as long as the tab is hidden. */
export async function sleepUntilVisible(delayMs) {
  await sleep(delayMs);
  await new Promise(requestAnimationFrame);
}

export function showToast(text, severity = "") {
  const toast = h("p", { class: `toast ${severity}` }, text);
  document.querySelector("#toasts").replaceChildren(toast);
  const durationMs = severity === "error" ? ERROR_TOAST_DURATION_MS : TOAST_DURATION_MS;
  setTimeout(() => toast.remove(), durationMs);
}

/** Shows `error` in the topmost dialog, whose backdrop would cover a toast, or else as a toast. */
export function showError(error) {
  if (error.name === "AbortError") return;
  const dialogAlert = [...document.querySelectorAll("dialog[open] > [role=alert]")].at(-1);
  if (dialogAlert) setChildren(dialogAlert, createNotice(error.message, "error"));
  else showToast(error.message, "error");
  dialogAlert?.scrollIntoView({ block: "nearest" });
}

/** Cancels the second click of a double click, whose target the first click may have replaced. */
export function suppressRepeatedClick(event) {
  if (event.detail < 2 || !event.target.closest("button, a")) return;
  event.preventDefault();
  event.stopPropagation();
}

/** Returns a listener that ignores events while `action` is pending, and displays its errors. */
function createActionListener(action) {
  return async (event) => {
    event.preventDefault();
    const control = event.submitter ?? event.currentTarget;
    if (control.ariaDisabled) return;
    control.ariaDisabled = "true"; // the `disabled` attribute would remove the keyboard focus
    try {
      await action();
    } catch (error) {
      showError(error);
    } finally {
      control.ariaDisabled = null;
    }
  };
}

export const createButton = (label, onClick, props = {}) =>
  h("button", { type: "button", onclick: createActionListener(onClick), ...props }, label);

export const createForm = (onSubmit, props, ...children) =>
  h("form", { onsubmit: createActionListener(onSubmit), ...props }, children);

export const createLink = (route, label, props = {}) =>
  h("a", { href: `#/${route}`, ...props }, label);

export const createField = (label, input) =>
  h("label", { class: "field" }, h("span", {}, label), input);

export const createCheckboxField = (label, input) =>
  h("label", { class: "checkbox-field" }, input, h("span", {}, label));

/** Wraps `field` with a description of its input. */
export function addHint(field, text) {
  const id = `hint-${++hintCount}`;
  field.control.setAttribute("aria-describedby", id);
  return h("div", { class: "field" }, field, h("small", { id }, text));
}

/** `entries` is an array of `[term, description]` pairs. */
export function createDescriptionList(entries) {
  const renderEntry = ([term, description]) => [h("dt", {}, term), h("dd", {}, description)];
  return h("dl", { class: "description-list" }, entries.map(renderEntry));
}

export const renderPersonName = ({ name, external_id }) => [
  h("bdi", {}, name),
  external_id && [" ", h("bdi", { class: "external-id" }, `(${external_id})`)],
];

export const createPersonLink = (person) =>
  createLink(`person/${person.id}`, renderPersonName(person));

export const createSubmitButton = (label) => h("button", { class: "primary" }, label);
export const createActionBar = (...controls) => h("div", { class: "actions" }, controls);
export const createNotice = (text, severity = "") => h("p", { class: `notice ${severity}` }, text);
export const createMutedText = (...children) => h("p", { class: "muted" }, children);

/** Renders the backtick-quoted parts of a server's notice as code. */
export const renderCodeSpans = (text) =>
  text.split("`").map((part, index) => (index % 2 ? h("code", {}, part) : part));

export const createNameInput = (props) =>
  h("input", { required: true, maxlength: MAX_NAME_LENGTH, autocomplete: "off", ...props });

/** Calls `onSearch(query, signal)` at once and on debounced input, aborting the previous call. */
export function createSearchInput(onSearch, props) {
  const input = createNameInput({ type: "search", required: false, ...props });
  let controller, timer;
  function scheduleSearch(delayMs) {
    controller?.abort();
    clearTimeout(timer);
    controller = new AbortController();
    timer = setTimeout(onSearch, delayMs, input.value.trim(), controller.signal);
  }
  input.addEventListener("input", () => scheduleSearch(SEARCH_DEBOUNCE_MS));
  scheduleSearch(0);
  return input;
}

/** `options` is an array of `[value, label]` pairs. */
export function createSelect(options, selectedValue) {
  const createOption = ([value, label]) => new Option(label, value, false, value === selectedValue);
  return h("select", {}, options.map(createOption));
}

export function createHeading(title, subtitle, ...controls) {
  const titles = h("div", {}, h("h1", {}, title), createMutedText(subtitle));
  return h("div", { class: "heading" }, titles, controls);
}

export function createEmptyState(title, text, ...controls) {
  const children = [h("h2", {}, title), createMutedText(text), createActionBar(controls)];
  return h("div", { class: "empty-state" }, children);
}
