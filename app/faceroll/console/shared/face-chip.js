// <face-chip> displays a sample's or an event's image. An <img> cannot send the Authorization
// header, so the element fetches the image itself, and holds it only while near the viewport.

import { encodePath, sendRequest } from "./api.js";
import { h } from "./dom.js";
import { formatCount } from "./format.js";

// Chips that leave the viewport within this delay, as in a fast scroll, send no request.
const LOAD_DELAY_MS = 80;

const viewportObserver = new IntersectionObserver(
  (entries) => {
    for (const { isIntersecting, target } of entries) {
      if (isIntersecting) target.loadImage();
      else target.unloadImage();
    }
  },
  { rootMargin: "200px" },
);

class FaceChip extends HTMLElement {
  #loadController;

  connectedCallback() {
    this.setObserved(true);
  }

  disconnectedCallback() {
    this.setObserved(false);
  }

  #getImagePath() {
    const { sampleId, eventId } = this.dataset;
    if (sampleId) return encodePath`samples/${sampleId}/image`;
    return eventId && encodePath`events/${eventId}/image`;
  }

  setObserved(isObserved) {
    if (isObserved && this.#getImagePath()) return viewportObserver.observe(this);
    viewportObserver.unobserve(this);
    this.unloadImage();
  }

  loadImage() {
    if (this.#loadController || !this.isConnected) return;
    const { signal } = (this.#loadController = new AbortController());
    setTimeout(() => this.#fetchImage(signal), LOAD_DELAY_MS);
  }

  async #fetchImage(signal) {
    try {
      const response = await sendRequest("GET", this.#getImagePath(), { signal });
      const jpeg = await response.blob();
      signal.throwIfAborted();
      const src = URL.createObjectURL(jpeg);
      const revokeUrl = () => URL.revokeObjectURL(src);
      this.replaceChildren(h("img", { alt: "", src, onload: revokeUrl, onerror: revokeUrl }));
    } catch {
      // Keep the placeholder. The request is retried when the chip re-enters the viewport.
    }
  }

  unloadImage() {
    if (!this.#loadController) return;
    this.#loadController.abort();
    this.#loadController = null;
    this.replaceChildren();
  }
}

customElements.define("face-chip", FaceChip);

export const createFaceChip = (sampleId) => h("face-chip", { "data-sample-id": sampleId });
export const createEventChip = (eventId) => h("face-chip", { "data-event-id": eventId });

export function renderPersonSummary({ first_sample_id, name, external_id, sample_count }, note) {
  const externalId = external_id && [h("bdi", { class: "external-id" }, external_id), " · "];
  const details = h("small", {}, externalId, formatCount(sample_count, "photo"));
  return [createFaceChip(first_sample_id), h("span", {}, h("bdi", {}, name), details, note)];
}
