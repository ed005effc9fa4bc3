// Shows the response of POST /v1/identify/video: a card per track, and boxes over the playing file.

import { createButton, createMutedText, h } from "./dom.js";
import { DECISION_LABELS, formatCount, formatPerson, formatScore } from "./format.js";
import { isSpoof, renderLivenessBadge, renderWithheldNotice, SPOOF_LABEL } from "./liveness.js";

const VIDEO_NAME_PATTERN = /\.(mp4|m4v|mov|mkv|webm|avi)$/i;
const MAX_BOX_AGE_S = 1.1; // the server scans a face that does not move once a second
const TIME_TOLERANCE_S = 0.05;

export const isVideoFile = ({ type, name }) =>
  type.startsWith("video/") || VIDEO_NAME_PATTERN.test(name);

const formatOffset = (seconds) =>
  `${Math.floor(seconds / 60)}:${String(Math.floor(seconds % 60)).padStart(2, "0")}`;

function renderTrackName(track) {
  const unnamedLabel = isSpoof(track) ? SPOOF_LABEL : DECISION_LABELS[track.decision];
  return h("bdi", {}, track.person ? formatPerson(track.person) : unnamedLabel);
}

function listFacesAt(tracks, time) {
  return tracks.flatMap((track) => {
    const detection = track.detections.findLast((item) => item.time <= time + TIME_TOLERANCE_S);
    const endTime = detection && Math.min(detection.time + MAX_BOX_AGE_S, track.end + 0.2);
    return detection && time <= endTime ? [{ ...track, box: detection.box }] : [];
  });
}

/** Resolves to a <video> of `file`, or to null if the browser cannot decode it. */
export function loadVideoFile(file, signal) {
  const src = URL.createObjectURL(file);
  const player = h("video", { src, controls: true, playsinline: true, "aria-label": "Your video" });
  return new Promise((resolve) => {
    player.addEventListener("loadedmetadata", () => resolve(player.videoWidth ? player : null));
    player.addEventListener("error", () => resolve(null));
    signal.addEventListener("abort", () => {
      player.pause();
      URL.revokeObjectURL(src);
      resolve(null);
    });
  });
}

/** Returns the cards. `player` is the result of `loadVideoFile`, which `viewer` displays. */
export function showVideoResults(viewer, player, { video, tracks }, signal) {
  function drawBoxes() {
    if (signal.aborted) return;
    const faces = listFacesAt(tracks, player.currentTime);
    viewer.showFaceBoxes({ faces, image: video }, { renderLabel: renderTrackName });
    player.requestVideoFrameCallback(drawBoxes);
  }

  function seekToTrack({ start, decided_at }) {
    player.currentTime = decided_at ?? start;
    viewer.scrollIntoView();
  }

  function renderTrack(track) {
    const range = `${formatOffset(track.start)} to ${formatOffset(Math.ceil(track.end))}`;
    const details = createMutedText(
      range,
      track.person && ` · score ${formatScore(track.score)}`,
      track.liveness && [" ", renderLivenessBadge(track)],
    );
    return h(
      "li",
      { class: "card row track" },
      h("div", { class: "grow" }, h("h2", {}, renderTrackName(track)), details),
      player && createButton("Show", () => seekToTrack(track), { "aria-label": `Show ${range}` }),
      renderWithheldNotice(track),
    );
  }

  const personIds = new Set(tracks.flatMap(({ person }) => person?.id ?? []));
  const peopleText = formatCount(personIds.size, "person", "people");
  const summary = `${formatCount(tracks.length, "appearance")}, ${peopleText} named`;
  viewer.setCaption(tracks.length ? summary : "No face found");
  if (player) drawBoxes();
  const playbackText = "This browser cannot play the file.";
  const playbackNote = !player && h("li", { class: "notice" }, playbackText);
  const isDamaged = video.truncated || video.damaged_frame_count > 0;
  const damageText = "The file is damaged or cut short. These are the faces in its readable part.";
  const damageNote = isDamaged && h("li", { class: "notice warning" }, damageText);
  return [playbackNote, damageNote, tracks.map(renderTrack)];
}
