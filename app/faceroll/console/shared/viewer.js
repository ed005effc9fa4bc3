// Displays a picture or the camera stream, with an overlay of face bounding boxes.

import { createActionBar, h, setChildren } from "./dom.js";
import { layOutLabels } from "./face-labels.js";
import { isSpoof } from "./liveness.js";

const FINGERTIP_SIZE_PX = 44;

const toCssPercentage = (length, total) => `${(100 * length) / total}%`;

/** Returns the index of the box that contains the point, the nearest if several do, or -1. */
function findBoxIndex(boxes, x, y) {
  const distances = boxes.map((box) => {
    const { left, top, right, bottom } = box.getBoundingClientRect();
    const isInside = left <= x && x <= right && top <= y && y <= bottom;
    return isInside ? Math.hypot(x - (left + right) / 2, y - (top + bottom) / 2) : Infinity;
  });
  const minDistance = Math.min(...distances);
  return minDistance === Infinity ? -1 : distances.indexOf(minDistance);
}

export class Viewer {
  #overlay = h("div", { class: "overlay", onclick: (event) => this.#handleClick(event) });
  #caption = h("p", { class: "caption", role: "status" });
  #viewport = h("div", { class: "viewport" });
  #placeholderCaption;
  #isMirrored = false;
  #onSelect;
  #display = h("div", { class: "viewer" }, this.#caption, this.#viewport);
  #controls = createActionBar();

  element = h("div", { class: "stack viewer-panel" }, this.#display, this.#controls);

  constructor(placeholderCaption) {
    this.#placeholderCaption = placeholderCaption;
    this.showPlaceholder();
    new ResizeObserver(() => layOutLabels(this.#overlay)).observe(this.#overlay);
  }

  setCaption(text) {
    this.#caption.classList.remove("error");
    // The caption is a live region: a screen reader announces every write, even of the same text.
    if (this.#caption.textContent !== text) this.#caption.textContent = text;
  }

  /** Scrolls only to a new `message`, so that a retry loop does not prevent scrolling. */
  showError(message) {
    const isNew = this.#caption.textContent !== message;
    this.setCaption(message);
    this.#caption.classList.add("error");
    if (isNew) this.#caption.scrollIntoView({ block: "nearest" });
  }

  scrollIntoView() {
    // The second call takes priority if the buttons do not fit on the screen too.
    this.element.scrollIntoView({ block: "nearest" });
    this.#display.scrollIntoView({ block: "nearest" });
  }

  /** Adds `control` to the buttons under the viewer, before the existing ones. */
  addControl(control) {
    this.#controls.prepend(control);
  }

  /** Inserts `element` between the viewer and its buttons. */
  addPanel(element) {
    this.#controls.before(element);
  }

  showPlaceholder(caption = this.#placeholderCaption) {
    setChildren(this.#viewport, h("div", { class: "placeholder" }));
    this.setCaption(caption);
  }

  showVideo(video, isMirrored = true) {
    this.#showMedia(video, video.videoWidth / video.videoHeight, isMirrored);
  }

  showPicture(picture, isMirrored = false) {
    this.#showMedia(picture, picture.width / picture.height, isMirrored);
  }

  #showMedia(media, aspectRatio, isMirrored) {
    this.#isMirrored = isMirrored;
    this.showFaceBoxes({ faces: [] });
    const frame = h("div", { class: "frame" }, media, this.#overlay);
    frame.classList.toggle("mirrored", isMirrored);
    frame.style.setProperty("--aspect-ratio", aspectRatio);
    setChildren(this.#viewport, frame);
  }

  /**
   * Draws a box over each face of an API response. `renderLabel(face, index)` returns the
   * content of its label, and a click inside it calls `onSelect(index, isPrecise)`, where
   * `isPrecise` is false for a tap on a box that is smaller than a fingertip. Both are optional.
   */
  showFaceBoxes({ faces, image }, { renderLabel, onSelect } = {}) {
    const boxes = faces.map((face, index) => {
      const { x, y, width, height } = face.box;
      const style = {
        left: toCssPercentage(this.#isMirrored ? image.width - x - width : x, image.width),
        top: toCssPercentage(y, image.height),
        width: toCssPercentage(width, image.width),
        height: toCssPercentage(height, image.height),
      };
      if (!renderLabel) return h("div", { class: "face-box", style });
      const label = h("span", { class: "face-label" }, renderLabel(face, index));
      const state = isSpoof(face) ? "spoof" : face.decision;
      return h("div", { class: `face-box ${state}`, style }, label);
    });
    this.#onSelect = onSelect;
    this.#overlay.classList.toggle("selectable", Boolean(onSelect));
    setChildren(this.#overlay, boxes);
    layOutLabels(this.#overlay);
  }

  /** Highlights the box `index` while `element` has the pointer or the focus. */
  linkToFaceBox(element, index) {
    const box = this.#overlay.children[index];
    for (const type of ["pointerenter", "focusin"])
      element.addEventListener(type, () => box.classList.add("highlighted"));
    for (const type of ["pointerleave", "focusout"])
      element.addEventListener(type, () => box.classList.remove("highlighted"));
  }

  // Uses coordinates, since boxes overlap and a touch browser moves a tap to a nearby element.
  #handleClick({ clientX, clientY }) {
    const boxes = [...this.#overlay.children];
    const index = findBoxIndex(boxes, clientX, clientY);
    if (index < 0 || !this.#onSelect) return;
    const isSmall = boxes[index].offsetWidth * visualViewport.scale < FINGERTIP_SIZE_PX;
    this.#onSelect(index, !(isSmall && matchMedia("(pointer: coarse)").matches));
  }
}
