// Merges two people, after a confirmation and, if their details conflict, a choice of values.

import { encodePath, getJson, postJson } from "./api.js";
import { confirmAction, showDialog } from "./dialogs.js";
import {
  createActionBar,
  createButton,
  createDescriptionList,
  createMutedText,
  h,
  showToast,
} from "./dom.js";
import { formatConsent, formatDateTime, formatPerson } from "./format.js";

const FIELD_RENDERERS = {
  external_id: ({ external_id }) => ["ID", external_id],
  expires_at: ({ expires_at }) => ["To be erased", expires_at ? formatDateTime(expires_at) : "Never"],
  consent: ({ consent }) => ["Consent", formatConsent(consent)],
};

const isObject = (value) => typeof value === "object" && !Array.isArray(value);

/** Returns the paths, as arrays of keys, at which both JSON values are set and differ. */
function findConflictPaths(first, second, path = []) {
  if (first === null || second === null) return [];
  if (!isObject(first) || !isObject(second))
    return JSON.stringify(first) === JSON.stringify(second) ? [] : [path];
  return Object.keys(first)
    .filter((key) => Object.hasOwn(second, key))
    .flatMap((key) => findConflictPaths(first[key], second[key], [...path, key]));
}

function renderConflictingValues(person, fields, metadataPaths, onKeep) {
  function renderMetadataEntry(path) {
    const value = path.reduce((parent, key) => parent[key], person.metadata);
    return [path.join(".") || "Metadata", h("pre", {}, JSON.stringify(value, null, 2))];
  }
  const entries = [
    ...fields.map((field) => FIELD_RENDERERS[field](person)),
    ...metadataPaths.map(renderMetadataEntry),
  ];
  const keepButton = createButton(`Keep ${formatPerson(person)}’s values`, onKeep);
  return h("div", { class: "card stack" }, createDescriptionList(entries), keepButton);
}

/** `prefer` settles every difference, but an error with `fields` omits the rest, so find them. */
async function promptForPreference(personIds, { fields = [] }, sendMerge) {
  const fetchPerson = (id) => getJson(encodePath`people/${id}`);
  const [source, target] = await Promise.all(personIds.map(fetchPerson));
  const consents = [source.consent, target.consent];
  if (consents.every(Boolean) && new Set(consents.map(formatConsent)).size > 1)
    fields = [...fields, "consent"];
  const paths = findConflictPaths(target.metadata, source.metadata);
  // The server also distinguishes numbers that are equal here, such as 1 and 1.0.
  if (!fields.length && !paths.length) paths.push([]);
  const message =
    `Choose the values that ${target.name} has after the merge. ` +
    "All other details of both people are kept.";
  return showDialog("Their details differ", (_, cancelButton, submitDialog) => [
    // Otherwise the first choice would have the focus, and a repeated Enter would select it.
    Object.assign(createMutedText(message), { tabIndex: -1, autofocus: true }),
    Object.entries({ target, source }).map(([side, person]) =>
      renderConflictingValues(person, fields, paths, () => submitDialog(() => sendMerge(side))),
    ),
    createActionBar(cancelButton),
  ]);
}

/** Merges `source` into `target`. Resolves to false if the user cancels. */
export async function mergePeople(source, target, photosText) {
  const [sourceName, targetName] = [source, target].map(formatPerson);
  photosText ??= `the photos of ${sourceName}`;
  const message = `${targetName} gets ${photosText}, and the name ${sourceName} is erased.`;
  if (!(await confirmAction(`Merge into ${targetName}?`, message, "Merge"))) return false;
  const sendMerge = (prefer) =>
    postJson(encodePath`people/${source.id}/merge`, { into: target.id, prefer });
  const mergedPerson = await sendMerge().catch((error) => {
    if (error.code !== "metadata_conflict") throw error;
    return promptForPreference([source.id, target.id], error.problem, sendMerge);
  });
  if (mergedPerson) showToast(`Merged into ${targetName}.`);
  return Boolean(mergedPerson);
}
