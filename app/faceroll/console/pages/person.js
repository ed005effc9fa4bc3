import { deleteResource, downloadFile, encodePath, getJson, patchJson } from "../shared/api.js";
import {
  confirmAction,
  confirmSampleDeletion,
  promptForName,
  promptForPerson,
  requireConfirmation,
  showFormDialog,
} from "../shared/dialogs.js";
import {
  addHint,
  createActionBar,
  createButton,
  createCheckboxField,
  createDescriptionList,
  createEmptyState,
  createHeading,
  createLink,
  createNotice,
  h,
  rerenderPage,
  showError,
  showToast,
} from "../shared/dom.js";
import { createFaceChip } from "../shared/face-chip.js";
import {
  formatConsent,
  formatCount,
  formatDate,
  formatDateTime,
  formatPerson,
} from "../shared/format.js";
import { mergePeople } from "../shared/merge.js";
import { PersonFields } from "../shared/person-fields.js";
import { hasRole } from "../shared/session.js";

function renderSample(sample, index, personId, isDamaged) {
  const path = encodePath`samples/${sample.id}`;

  async function moveSample() {
    const onSelect = (target) => patchJson(path, { person_id: target.id });
    const moved = await promptForPerson("Move this photo to", { excludedId: personId, onSelect });
    if (!moved) return;
    showToast(`Moved to ${formatPerson(moved.person)}.`);
    rerenderPage();
  }

  async function deleteSample() {
    if (!(await confirmSampleDeletion())) return;
    await deleteResource(path);
    showToast("Photo deleted.");
    rerenderPage();
  }

  const renderAction = (label, onClick) =>
    createButton(label, onClick, {
      class: "text-button",
      "aria-label": `${label} photo ${index + 1}`,
    });
  return h(
    "li",
    { class: "card sample" },
    createFaceChip(sample.id),
    isDamaged && createNotice("Damaged: it cannot be matched.", "error"),
    sample.quality.advice.length && createNotice(sample.quality.advice.join(", "), "warning"),
    sample.source_name && h("small", { class: "source-name" }, h("bdi", {}, sample.source_name)),
    createActionBar(renderAction("Move", moveSample), renderAction("Delete", deleteSample)),
  );
}

async function editDetails(person) {
  const label = formatPerson(person);
  const fields = new PersonFields(person, { isEditing: true });
  const initialValues = fields.getValues();
  const isChanged = ([name, value]) =>
    JSON.stringify(value) !== JSON.stringify(initialValues[name]);

  async function saveDetails() {
    // Sending only the changes keeps another client's edits to the other fields.
    const changes = Object.fromEntries(Object.entries(fields.getValues()).filter(isChanged));
    const hasExpired = Boolean(changes.expires_at) && new Date(changes.expires_at) <= new Date();
    if (hasExpired) {
      const message =
        `${formatDateTime(changes.expires_at)} has passed, ` +
        "so this erases the person and their photos for good.";
      await requireConfirmation(`Erase ${label} now?`, message, "Erase now");
    }
    await patchJson(encodePath`people/${person.id}`, changes).catch((error) => {
      if (error.code === "consent_required")
        error.message += " If it was withdrawn, delete the person.";
      throw error;
    });
    return { hasExpired };
  }

  const result = await showFormDialog(`Edit ${label}`, fields.element, "Save", saveDetails);
  if (result?.hasExpired) {
    showToast(`${label} is being erased.`);
    location.replace("#/people");
  } else if (result) rerenderPage();
}

function renderMuteSwitch({ id, muted }) {
  const checkbox = h("input", { type: "checkbox", role: "switch", checked: muted });
  let isSavedAsMuted = muted;
  let pendingSave = Promise.resolve();
  async function saveMuted() {
    try {
      const person = await patchJson(encodePath`people/${id}`, { muted: checkbox.checked });
      isSavedAsMuted = person.muted;
      showToast(person.muted ? "Notifications are muted." : "Notifications are on.");
    } catch (error) {
      checkbox.checked = isSavedAsMuted;
      showError(error);
    }
  }
  // Requests are sequential, so that the last change is the one that is stored.
  checkbox.addEventListener("change", () => (pendingSave = pendingSave.then(saveMuted)));
  const hint = "Their visits are still recorded, but not sent to webhooks or MQTT.";
  return addHint(createCheckboxField("Mute notifications", checkbox), hint);
}

function renderDetails(person) {
  const { id, external_id, consent, expires_at } = person;
  const downloadExport = () => downloadFile(encodePath`people/${id}/export`, `person-${id}.zip`);
  return h(
    "section",
    { class: "card stack person-details", "aria-label": "Details" },
    createDescriptionList([
      ["ID", h("bdi", {}, external_id ?? "None")],
      ["Consent", consent ? formatConsent(consent) : "None recorded"],
      ["To be erased", expires_at ? formatDateTime(expires_at) : "No date set"],
    ]),
    renderMuteSwitch(person),
    createActionBar(
      createButton("Edit details", () => editDetails(person)),
      createButton("Download their data", downloadExport),
      createLink(`events/${id}`, "Their events", { class: "button" }),
      hasRole("admin") && createLink(`audit/${id}`, "Audit entries", { class: "button" }),
    ),
  );
}

function renderMetadata(metadata) {
  const json = h("pre", {}, JSON.stringify(metadata, null, 2));
  return h("div", { class: "card stack" }, h("h2", {}, "Metadata"), json);
}

/** From the People page it goes back in the history, which restores the search and the position. */
function renderBackLink({ previousRouteName }) {
  function goBack(event) {
    if (previousRouteName !== "people" || event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    history.back();
  }
  return createLink("people", "← People", { class: "back-link", onclick: goBack });
}

export async function renderPersonPage({ parameter: personId, viewState }) {
  const path = encodePath`people/${personId}`;
  const person = await getJson(path);
  // The Model page links to `#/person/ID/damaged=SAMPLE_ID&…`.
  const damagedIds = new URLSearchParams(location.hash.split("/")[3]).getAll("damaged");
  const label = formatPerson(person);
  const sampleCountText = formatCount(person.sample_count, "photo");

  async function renamePerson() {
    const saveName = (name) => patchJson(path, { name });
    if (await promptForName("Rename", "Save", person.name, saveName)) rerenderPage();
  }

  async function mergePerson() {
    const target = await promptForPerson(`Merge ${label} into`, { excludedId: personId });
    if (!target || !(await mergePeople(person, target, sampleCountText))) return;
    location.replace(`#/person/${target.id}`);
  }

  async function deletePerson() {
    const message = `This erases the person and ${sampleCountText} for good.`;
    if (!(await confirmAction(`Delete ${label}?`, message, "Delete"))) return;
    await deleteResource(path);
    showToast(`${label} is deleted.`);
    location.replace("#/people");
  }

  const actionBar = createActionBar(
    createLink(`enroll/${personId}`, "Add photos", { class: "button primary" }),
    createButton("Rename", renamePerson),
    createButton("Merge", mergePerson),
    createButton("Delete person", deletePerson, { class: "danger" }),
  );
  const subtitle = `${sampleCountText} · enrolled ${formatDate(person.created_at)}`;
  const sampleCards = person.samples.map((sample, index) =>
    renderSample(sample, index, person.id, damagedIds.includes(sample.id)),
  );
  return [
    renderBackLink(viewState),
    createHeading(person.name, subtitle, actionBar),
    renderDetails(person),
    sampleCards.length
      ? h("ul", { class: "sample-grid" }, sampleCards)
      : createEmptyState("No photos", "Without one, this person cannot be recognised."),
    person.metadata !== null && renderMetadata(person.metadata),
  ];
}
