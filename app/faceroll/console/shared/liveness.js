// The liveness setting's form fields, and the display of a face's liveness result.

import { getJson } from "./api.js";
import { addHint, createField, createNotice, createSelect, h, renderCodeSpans } from "./dom.js";
import { session } from "./session.js";

export const SPOOF_LABEL = "Photo or screen";
export const LIVENESS_MODE_LABELS = {
  off: "no liveness check",
  reject_spoof: "rejects photos and screens",
  require_live: "requires a live face",
};

const capitalizeText = (text) => text[0].toUpperCase() + text.slice(1);
export const formatLivenessMode = (mode) => capitalizeText(LIVENESS_MODE_LABELS[mode]);

const DOOR_OPTIONS = [
  ["require_live", "Yes: require a live face"],
  ["reject_spoof", "No: reject photos and screens"],
  ["off", "No: accept photos too"],
];
const DOOR_HINT = "A mask or a good replay may still pass, so add a second factor to a lock.";
const COLLECTION_OPTIONS = [
  ["off", "As each key or camera sets it"],
  ["reject_spoof", "Reject photos and screens"],
  ["require_live", "Require a live face"],
];
const COLLECTION_HINT = "The minimum for every key and camera. It applies to uploads too.";
const RESULT_BADGES = {
  live: ["Live face", ""],
  spoof: ["Not live", "error"],
  undetermined: ["Liveness unclear", "neutral"],
};
const SPOOF_MESSAGE = "This looks like a print or a screen, so it is not named or enrolled.";
const UNCONFIRMED_MESSAGE =
  "Only a live face is named here, and this one is not confirmed. " +
  "Come closer, and face the camera in good light.";

function createModeField(label, options, hint, mode) {
  const select = createSelect(options, mode);
  select.className = "liveness-mode";
  return { select, field: addHint(createField(label, select), hint) };
}

/** Returns the `field` of a key or a camera, and its `select`, whose value is the API's. */
export const createDoorField = (mode) =>
  createModeField("Does it open a door?", DOOR_OPTIONS, DOOR_HINT, mode);

export const createCollectionLivenessField = (mode) =>
  createModeField("Liveness", COLLECTION_OPTIONS, COLLECTION_HINT, mode);

/** Resolves to the stricter setting of the collection and of `owner`, a key or a camera. */
export async function fetchLivenessMode(owner = session.principal) {
  const modes = [owner.liveness, (await getJson("collection")).liveness];
  return ["require_live", "reject_spoof"].find((mode) => modes.includes(mode)) ?? "off";
}

/** `face` is a face, a track or an event. */
export const isSpoof = (face) => face.liveness?.result === "spoof";

/** Ignores the verification's `decision`, which a collection's or key's liveness can withhold. */
export const isSameFace = ({ score, threshold }) => score >= threshold;

/** Sets `isUnconfirmed` on each face that only a `live` result could turn into a match. */
export function markUnconfirmedFaces(faces, requiresLive) {
  for (const face of faces)
    face.isUnconfirmed =
      requiresLive && face.decision === "uncertain" && face.liveness?.result === "undetermined";
}

/** Returns why liveness withholds the name of `face`, or undefined if it does not. */
export function getWithheldReason(face) {
  if (isSpoof(face)) return SPOOF_MESSAGE;
  if (face.isUnconfirmed) return UNCONFIRMED_MESSAGE;
}

export function renderWithheldNotice(face) {
  const reason = getWithheldReason(face);
  return reason && createNotice(reason, isSpoof(face) ? "error" : "warning");
}

export function renderLivenessBadge({ liveness }) {
  if (!liveness) return null;
  const [label, severity] = RESULT_BADGES[liveness.result];
  return h("span", { class: `badge liveness ${severity}` }, label);
}

/** Shows a response's `notice` that the liveness models are missing. */
export class ModelNotice {
  #text;
  element = h("p", { class: "notice warning", role: "status", hidden: true });

  showText(text) {
    if (text === session.principal?.notice) text = null; // the page's banner has it
    if (text === this.#text) return; // a screen reader announces every write
    this.#text = text;
    this.element.replaceChildren(...renderCodeSpans(text ?? ""));
    this.element.hidden = !text;
  }
}
