// Deletes several people, after showing the result of a dry run.

import { postJson } from "./api.js";
import { requireConfirmation, showFormDialog } from "./dialogs.js";
import { addHint, createField, createMutedText, createNotice, h } from "./dom.js";
import { formatCount, formatPerson } from "./format.js";

const MAX_ID_COUNT = 10_000; // the API's limit

/** `field` is "ids" or "external_ids". Resolves to the `people` found and the `missingIds`. */
async function previewDeletion(field, ids) {
  try {
    const { people } = await postJson("people/delete", { [field]: ids, dry_run: true });
    return { people, missingIds: [] };
  } catch (error) {
    if (!error.problem?.missing) throw error;
    const missingIds = new Set(error.problem.missing);
    const preview = await previewDeletion(field, [...new Set(ids).difference(missingIds)]);
    return { ...preview, missingIds: [...missingIds, ...preview.missingIds] };
  }
}

function renderScrollingList(label, texts) {
  const items = texts.map((text) => h("li", {}, h("bdi", {}, text)));
  return h("ul", { class: "scrolling-list", tabindex: 0, "aria-label": label }, items);
}

function renderMissingIds(field, ids) {
  if (field === "ids") {
    const subject = formatCount(ids.length, "selected person is", "selected people are");
    return createNotice(`${subject} no longer enrolled.`, "warning");
  }
  const subject = formatCount(ids.length, "ID matches nobody, and is", "IDs match nobody, and are");
  return [createNotice(`${subject} skipped:`, "warning"), renderScrollingList("Unknown IDs", ids)];
}

/** Resolves to the deleted people. Rejects with an AbortError if the user cancels. */
export async function deletePeople(field, ids) {
  if (ids.length > MAX_ID_COUNT)
    throw new Error(`At most ${formatCount(MAX_ID_COUNT, "person", "people")} can go at once.`);
  const { people, missingIds } = await previewDeletion(field, ids);
  if (!people.length)
    throw new Error("None of these people is enrolled. An ID must match exactly: 007 is not 7.");
  const countText = formatCount(people.length, "person", "people");
  const content = [
    createMutedText("This erases them and their photos for good."),
    renderScrollingList("People to delete", people.map(formatPerson)),
    missingIds.length && renderMissingIds(field, missingIds),
  ];
  await requireConfirmation(`Delete ${countText}?`, content, `Delete ${countText}`);
  // An external id may have been reassigned since the dry run, so this sends the confirmed ids.
  const deletion = await postJson("people/delete", { ids: people.map(({ id }) => id) });
  return deletion.people;
}

/** Resolves to the deleted people, or to undefined if the user cancels. */
export function promptForDeletionList() {
  const input = h("textarea", { required: true, rows: 8, spellcheck: "false" });
  const hint = "Paste a column from a spreadsheet. You see who they are before anyone is deleted.";
  const field = addHint(createField("IDs, one per line", input), hint);
  return showFormDialog("Delete people by ID", field, "Continue", () => {
    const ids = input.value.split(/[\n\t]/).map((id) => id.trim());
    return deletePeople("external_ids", ids.filter(Boolean));
  });
}
