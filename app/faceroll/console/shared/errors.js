// Converts the API's problem documents, which address programmers, to messages for console users.

import { formatPerson } from "./format.js";

const SERVER_FAILURE_MESSAGE = "Something went wrong on the server. Its log has the cause.";
const UNREACHABLE_MESSAGE = "The server does not answer. Check that faceroll is running.";
const UNREADABLE_MESSAGE = "This file is not a photo that faceroll can read. Try a JPEG or PNG.";
const REJECTED_MESSAGE = "The server did not accept this. Check what you entered.";
const SHARED_NAME_RULE = "Two people can share a name only if both have an ID.";

const MESSAGES_BY_CODE = {
  unreachable: UNREACHABLE_MESSAGE,
  unauthorized: "The key is no longer valid. Sign in again.",
  forbidden: "Your key is not allowed to do this.",
  bad_request: "The upload was interrupted. Try again.",
  not_found: "This no longer exists. Reload the page.",
  collection_not_found: "This collection does not exist. It may have been deleted.",
  person_not_found: "This person is not in this collection. They may have been deleted or merged.",
  sample_not_found: "This photo has been deleted.",
  event_not_found: "This event has been deleted, or has expired.",
  unknown_not_found: "This face is named or deleted already. Reload the page.",
  finding_not_found: "This finding is resolved already.",
  job_not_found: "This retrain no longer exists.",
  key_not_found: "This key is revoked already.",
  webhook_not_found: "This webhook is deleted already.",
  camera_not_found: "This camera is not in this collection. It may have been deleted.",
  calibration_not_found: "This calibration is deleted already.",
  track_not_found: "This face left too long ago. Ask the person to face the camera again.",
  camera_not_running: "The camera has no picture at the moment.",
  camera_on_other_replica: "The server that reads this camera was not reached. Try again.",
  name_taken: "This name is taken. Choose another.",
  ambiguous_name: "Several people have this name. Choose one, or give the new person an ID.",
  external_id_taken: "Another person has this ID.",
  consent_required: "This collection requires each person’s consent.",
  already_enrolled: "This face of this photo is enrolled under another name.",
  metadata_conflict: "These people have different details. Choose whose values to keep.",
  default_collection: "The default collection cannot be renamed or deleted.",
  too_large: "The photo is too large, or has too many faces.",
  unreadable_image: UNREADABLE_MESSAGE,
  unreadable_video: "This file is not a video that faceroll can read. Try an MP4.",
  unsupported_media_type: UNREADABLE_MESSAGE,
  invalid_request: REJECTED_MESSAGE,
  invalid_name: "This name cannot be used. Choose another.",
  no_face: "No face was found. Try a clearer photo.",
  several_faces: "The photo has several faces. Choose one.",
  overloaded: "The server is busy. Try again in a moment.",
  starting: "The server is still starting. Try again in a moment.",
  upgrading: "This collection is being upgraded. Try again in a few minutes.",
  models_missing: "The server’s recognition models are missing. Ask its administrator.",
  database_unavailable: "The server cannot reach its database. Try again in a moment.",
  storage_full: "The server’s disk is full, so nothing was saved.",
};

// For responses without a known code, such as those of a reverse proxy.
const MESSAGES_BY_STATUS = {
  413: "The photo is too large for the server.",
  429: MESSAGES_BY_CODE.overloaded,
  502: UNREACHABLE_MESSAGE,
  503: UNREACHABLE_MESSAGE,
  504: UNREACHABLE_MESSAGE,
};

// These codes have many causes, which only `detail` names. It is shown if it has no API syntax:
// an identifier, a parameter, a route, a repr or a protocol term.
const CODES_WITH_SPECIFIC_DETAIL = new Set([
  "too_large",
  "unreadable_image",
  "unreadable_video",
  "invalid_name",
]);
const API_SYNTAX_PATTERN = /[`_=<{]|\/v1|\b(?:URL|JSON|base64|multipart|request body)\b/;

function getErrorMessage({ code, status, detail, person }) {
  if (code === "name_taken" && person)
    return `“${formatPerson(person)}” is enrolled already. ${SHARED_NAME_RULE}`;
  if (code === "external_id_taken" && person)
    return `The ID ${person.external_id} belongs to ${person.name}.`;
  if (CODES_WITH_SPECIFIC_DETAIL.has(code) && detail && !API_SYNTAX_PATTERN.test(detail))
    return detail;
  if (Object.hasOwn(MESSAGES_BY_CODE, code)) return MESSAGES_BY_CODE[code];
  return MESSAGES_BY_STATUS[status] ?? (status < 500 ? REJECTED_MESSAGE : SERVER_FAILURE_MESSAGE);
}

/** Returns an Error with a readable `message`, the API's `code`, and the whole `problem`. */
export const createApiError = (problem) =>
  Object.assign(new Error(getErrorMessage(problem)), { code: problem.code, problem });
