// Stores a face under a person or a typed name, and undoes that.
// A capture is `{ photo, faceIndex }`; a photo is `{ image, detection, picture }`, where
// `detection` is the response of detect or identify.
// The `values` of a person are `{ name, external_id, consent, expires_at }`.

import { deleteResource, encodePath, enrollImage, getJson, postImage } from "./api.js";
import { showDialog } from "./dialogs.js";
import { createActionBar, createButton, createMutedText, h, showToast } from "./dom.js";
import { createFaceChip, renderPersonSummary } from "./face-chip.js";
import { formatConsent, formatPerson } from "./format.js";
import { isSameFace } from "./liveness.js";
import { createFaceThumbnail, fetchPicture } from "./picture.js";

const OTHER_PERSON = Symbol("other person");

// Undo deletes an emptied person only if an enrollment in this tab created them.
const createdPersonIds = new Set();

export function rememberNewPerson({ new_person, person }) {
  if (new_person) createdPersonIds.add(person.id);
}

async function storeFace({ photo, faceIndex }, personFields) {
  const enrollment = await enrollImage(photo.image, { ...personFields, face: faceIndex });
  rememberNewPerson(enrollment);
  return enrollment;
}

export const enrollForPerson = (capture, { id }) => storeFace(capture, { person_id: id });

export const enrollNewPerson = (capture, { name, ...attributes }) =>
  storeFace(capture, { person: name, ...attributes, new: true });

/** Returns a rejection handler that resolves to undefined for an API error with one of `codes`. */
const ignoreErrors =
  (...codes) =>
  (error) => {
    if (!codes.includes(error.code)) throw error;
  };

const findPerson = (id) =>
  getJson(encodePath`people/${id}`).catch(ignoreErrors("person_not_found"));

export async function undoEnrollment({ person: { id }, samples: [sample] }) {
  await deleteResource(encodePath`samples/${sample.id}`).catch(ignoreErrors("sample_not_found"));
  if (createdPersonIds.has(id) && (await findPerson(id))?.sample_count === 0)
    await deleteResource(encodePath`people/${id}`).catch(ignoreErrors("person_not_found"));
}

async function isFaceOfPerson({ photo, faceIndex }, person, signal) {
  const claim = person.external_id ? { external_id: person.external_id } : { person: person.name };
  const fields = { ...claim, face: faceIndex };
  const verification = await postImage("verify", photo.image, fields, signal).catch(
    ignoreErrors("ambiguous_name"),
  );
  return Boolean(verification) && isSameFace(verification);
}

const createFigure = (image, caption) => h("figure", {}, image, h("figcaption", {}, caption));

function describeConflict({ external_id }, people) {
  if (people.length > 1) return "Several enrolled people have this name.";
  if (external_id && external_id === people[0].external_id)
    return "This ID is already enrolled, and this face does not match its photos.";
  return (
    "This name is already enrolled, and this face does not match its photos. " +
    "Two people can share a name only if both have an ID."
  );
}

/** Resolves to one of `people`, to OTHER_PERSON, or to undefined to skip. */
async function promptForOwner({ photo, faceIndex }, values, people, signal) {
  photo.picture ??= await fetchPicture(photo.image, signal);
  signal.throwIfAborted();
  const isAmbiguous = people.length > 1;
  const title = isAmbiguous
    ? `Which ${values.name} is this?`
    : `Is this ${formatPerson(people[0])}?`;
  return showDialog(title, (closeDialog) => {
    const renderPerson = (person) => {
      const summary = renderPersonSummary({ ...person, first_sample_id: person.samples[0]?.id });
      return createButton(summary, () => closeDialog(person), { class: "person" });
    };
    return [
      h(
        "div",
        { class: "face-comparison" },
        createFigure(createFaceThumbnail(photo, faceIndex), "This photo"),
        !isAmbiguous && createFigure(createFaceChip(people[0].samples[0].id), "Enrolled"),
      ),
      createMutedText(describeConflict(values, people)),
      isAmbiguous && people.map(renderPerson),
      createActionBar(
        createButton("Skip", () => closeDialog()),
        !isAmbiguous && createButton("Same person", () => closeDialog(people[0])),
        createButton("Someone else", () => closeDialog(OTHER_PERSON), { class: "primary" }),
      ),
    ];
  });
}

/** Adds the face to `owner`, and sets the typed attributes. A recorded consent is not replaced. */
function enrollWithValues(capture, owner, { name, ...attributes }, isConfirmed) {
  if (owner.consent && attributes.consent) {
    if (formatConsent(owner.consent) !== formatConsent(attributes.consent))
      showToast(`${formatPerson(owner)} keeps the consent that is already recorded.`);
    attributes.consent = null;
  }
  // With a name and an external id, the server rejects an id that belongs to another name.
  const checksName = !isConfirmed && attributes.external_id && owner.external_id;
  const selector = checksName ? { person: name } : { person_id: owner.id };
  return storeFace(capture, { ...selector, ...attributes });
}

/** Enrolls faces by typed values. Only the server decides which spellings are the same name. */
export class NameEnroller {
  #personIdsByIdentity = new Map(); // saves a rejected upload for each further photo of a batch
  #signal;
  #promptForValues;

  /** `promptForValues()` resolves to corrected values, or to undefined to skip the face. */
  constructor(signal, promptForValues) {
    this.#signal = signal;
    this.#promptForValues = promptForValues;
  }

  /** Resolves to the enrollment, or to undefined if the user skips the face. */
  async enrollFace(capture, values) {
    const identity = JSON.stringify([values.name, values.external_id]);
    const knownId = this.#personIdsByIdentity.get(identity);
    const knownPerson = knownId && (await findPerson(knownId));
    let people = [knownPerson];
    if (!knownPerson) {
      this.#signal.throwIfAborted();
      try {
        const enrollment = await enrollNewPerson(capture, values);
        this.#personIdsByIdentity.set(identity, enrollment.person.id);
        return enrollment;
      } catch (error) {
        ignoreErrors("name_taken", "ambiguous_name", "external_id_taken")(error);
        const namedPeople = error.problem.people ?? [error.problem.person];
        people = await Promise.all(namedPeople.map(({ id }) => getJson(encodePath`people/${id}`)));
      }
    }
    const isCertain =
      people.length === 1 &&
      (!people[0].sample_count || (await isFaceOfPerson(capture, people[0], this.#signal)));
    const owner = isCertain
      ? people[0]
      : await promptForOwner(capture, values, people, this.#signal);
    this.#signal.throwIfAborted();
    if (!owner) return;
    if (owner === OTHER_PERSON) {
      const otherValues = await this.#promptForValues();
      return otherValues && this.enrollFace(capture, otherValues);
    }
    const enrollment = await enrollWithValues(capture, owner, values, !isCertain || knownPerson);
    this.#personIdsByIdentity.set(identity, owner.id);
    return enrollment;
  }
}
