// Edits a camera's region: `{ x, y, width, height }` in fractions of the frame, or null for all.

import { showFormDialog } from "./dialogs.js";
import { createButton, createMutedText, h } from "./dom.js";

const WHOLE_FRAME = { x: 0, y: 0, width: 1, height: 1 };
const MIN_SIDE = 0.05;
const KEY_STEP = 0.02;
const DIRECTIONS_BY_KEY = {
  ArrowLeft: [-1, 0],
  ArrowRight: [1, 0],
  ArrowUp: [0, -1],
  ArrowDown: [0, 1],
};
const INSTRUCTIONS =
  "Drag across the picture to draw the region. With the keyboard, the arrow keys move it, " +
  "and Shift with an arrow key resizes it. A face whose center is outside it is ignored.";

const clamp = (value, min, max) => Math.min(Math.max(value, min), max);
const formatFraction = (fraction) => `${Math.round(100 * fraction)}%`;

function formatRegion(region) {
  if (!region) return "The whole picture";
  const [x, y, width, height] = Object.keys(WHOLE_FRAME).map((key) => formatFraction(region[key]));
  return `${width} wide, ${height} high, ${x} from the left, ${y} from the top`;
}

/** Returns an element that dims the picture outside `region`. */
export function renderRegion(region) {
  const { x, y, width, height } = region ?? WHOLE_FRAME;
  const entries = Object.entries({ left: x, top: y, width, height });
  const style = Object.fromEntries(entries.map(([name, value]) => [name, `${100 * value}%`]));
  return h("div", { class: "region-mask" }, h("div", { class: "region", style }));
}

function moveRegion({ x, y, width, height }, dx, dy) {
  return { x: clamp(x + dx, 0, 1 - width), y: clamp(y + dy, 0, 1 - height), width, height };
}

function resizeRegion({ x, y, width, height }, dx, dy) {
  width = clamp(width + dx, MIN_SIDE, 1 - x);
  return { x, y, width, height: clamp(height + dy, MIN_SIDE, 1 - y) };
}

/** Resolves to the result of `onSubmit(region)`, or to undefined if the user cancels. */
export function promptForRegion(picture, region, onSubmit) {
  const statusLabel = h("p", { class: "muted grow", role: "status" });
  const props = { class: "frame region-editor", role: "application", "aria-label": "Region" };
  const frame = h("div", { ...props, tabindex: 0, autofocus: true });
  frame.style.setProperty("--aspect-ratio", picture.width / picture.height);
  frame.append(picture, renderRegion(region));
  let dragStart = null;

  const drawRegion = (value) => frame.lastChild.replaceWith(renderRegion(value));

  function setRegion(value) {
    region = value && (value.width < 1 || value.height < 1) ? value : null;
    dragStart = null;
    drawRegion(region);
    statusLabel.textContent = formatRegion(region);
  }

  function getPoint({ clientX, clientY }) {
    const { left, top, width, height } = frame.getBoundingClientRect();
    return { x: clamp((clientX - left) / width, 0, 1), y: clamp((clientY - top) / height, 0, 1) };
  }

  function getDraggedRegion(event) {
    const { x, y } = getPoint(event);
    const size = { width: Math.abs(x - dragStart.x), height: Math.abs(y - dragStart.y) };
    return { x: Math.min(x, dragStart.x), y: Math.min(y, dragStart.y), ...size };
  }

  frame.addEventListener("pointerdown", (event) => {
    if (event.button || !event.isPrimary) return;
    frame.setPointerCapture(event.pointerId);
    dragStart = getPoint(event);
  });
  frame.addEventListener("pointermove", (event) => {
    if (dragStart && event.isPrimary) drawRegion(getDraggedRegion(event));
  });
  frame.addEventListener("pointerup", (event) => {
    if (!dragStart || !event.isPrimary) return;
    const dragged = getDraggedRegion(event);
    setRegion(Math.min(dragged.width, dragged.height) >= MIN_SIDE ? dragged : region);
  });
  frame.addEventListener("pointercancel", () => setRegion(region));
  frame.addEventListener("keydown", (event) => {
    if (!Object.hasOwn(DIRECTIONS_BY_KEY, event.key)) return;
    event.preventDefault();
    const steps = DIRECTIONS_BY_KEY[event.key].map((direction) => direction * KEY_STEP);
    setRegion((event.shiftKey ? resizeRegion : moveRegion)(region ?? WHOLE_FRAME, ...steps));
  });

  setRegion(region);
  const resetButton = createButton("Use the whole picture", () => setRegion(null));
  const content = [
    createMutedText(INSTRUCTIONS),
    frame,
    h("div", { class: "row" }, statusLabel, resetButton),
  ];
  return showFormDialog("Where to look for faces", content, "Save", () => onSubmit(region));
}
