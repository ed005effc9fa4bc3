// The faces that a camera has recently seen. Each keeps its card, so that its button stays usable.

import { encodePath } from "./api.js";
import { createButton, h, setChildren } from "./dom.js";
import { rememberNewPerson } from "./enrollment.js";
import { promptAndNameEvents } from "./event-naming.js";
import { DECISION_LABELS, formatAdvice } from "./format.js";
import { getWithheldReason, isSpoof, renderLivenessBadge } from "./liveness.js";
import { createFaceThumbnail, drawPicture } from "./picture.js";
import { formatFaceName, renderEnrollmentResult } from "./results.js";

// The server keeps a track for 60 s after its face leaves. The remainder is for typing a name.
const CARD_LIFETIME_MS = 30_000;
const MAX_CARD_COUNT = 20;

class TrackCard {
  #title = h("bdi");
  #note = h("p", { class: "muted" });
  #liveness = h("div");
  #withheldNotice = h("p", { class: "notice warning", hidden: true });
  #thumbnail = h("canvas");
  #button = createButton("Enroll…", () => this.#enrollTrack());
  #path;
  #track;
  #onEnroll;
  lastSeenTime;
  element = h(
    "li",
    { class: "card row track" },
    this.#thumbnail,
    h("div", { class: "grow" }, h("h2", {}, this.#title), this.#note, this.#liveness),
    this.#button,
    this.#withheldNotice,
  );

  constructor(path, onEnroll) {
    this.#path = path;
    this.#onEnroll = onEnroll;
  }

  showFace(photo, faceIndex) {
    const track = photo.detection.faces[faceIndex];
    // `quality` changes with the track's best view, which is the one that the server enrolls.
    if (JSON.stringify(track.quality) !== JSON.stringify(this.#track?.quality)) {
      const thumbnail = createFaceThumbnail(photo, faceIndex);
      this.#thumbnail.replaceWith(thumbnail);
      this.#thumbnail = thumbnail;
    }
    this.#track = track;
    this.lastSeenTime = performance.now();
    this.#title.textContent = formatFaceName(track);
    this.#note.textContent = formatAdvice(track.quality.advice) || "In view";
    setChildren(this.#liveness, renderLivenessBadge(track));
    const reason = getWithheldReason(track);
    setChildren(this.#withheldNotice, reason).hidden = !reason;
    this.#withheldNotice.className = `notice ${isSpoof(track) ? "error" : "warning"}`;
    this.#button.hidden = Boolean(reason);
  }

  showAbsence() {
    if (this.#track.decision === "uncertain" && !isSpoof(this.#track))
      this.#title.textContent = DECISION_LABELS.uncertain;
    this.#note.textContent = "Seen just now";
  }

  async #enrollTrack() {
    const copy = drawPicture(this.#thumbnail);
    Object.assign(copy, { className: "face-thumbnail", ariaLabel: "The face to enroll" });
    const preview = h("div", { class: "face-comparison" }, copy);
    const enrollment = await promptAndNameEvents(this.#path, preview);
    if (enrollment) this.#onEnroll(enrollment);
  }
}

export class TrackList {
  #cardsById = new Map();
  #trackList = h("ul", { class: "stack" });
  #enrollmentList = h("ul", { class: "stack" });
  #cameraId;
  element = h("div", { class: "stack camera-tracks" }, this.#trackList, this.#enrollmentList);

  constructor(cameraId) {
    this.#cameraId = cameraId;
  }

  /** Without `photo`, no face is in view. */
  showFaces(photo) {
    const faces = photo?.detection.faces ?? [];
    for (const [index, { track_id }] of faces.entries())
      this.#getCard(track_id).showFace(photo, index);
    const visibleIds = new Set(faces.map((face) => face.track_id));
    for (const [id, card] of this.#cardsById) {
      if (visibleIds.has(id)) continue;
      card.showAbsence();
      const isExpired = performance.now() - card.lastSeenTime > CARD_LIFETIME_MS;
      if (!isExpired && this.#cardsById.size <= MAX_CARD_COUNT) continue;
      card.element.remove();
      this.#cardsById.delete(id);
    }
  }

  #getCard(trackId) {
    if (!this.#cardsById.has(trackId)) {
      const path = encodePath`cameras/${this.#cameraId}/tracks/${trackId}/enroll`;
      const card = new TrackCard(path, (enrollment) => this.#showEnrollment(enrollment));
      this.#cardsById.set(trackId, card);
      this.#trackList.append(card.element); // last, so that no button moves under the pointer
    }
    return this.#cardsById.get(trackId);
  }

  #showEnrollment(enrollment) {
    rememberNewPerson(enrollment);
    const card = renderEnrollmentResult(enrollment, () => card.remove());
    setChildren(this.#enrollmentList, card, [...this.#enrollmentList.children]);
    card.querySelector("a").focus();
  }
}
