import { deleteResource, encodePath, getAllItems, postJson } from "../shared/api.js";
import { confirmAction, showFormDialog, showSecretDialog } from "../shared/dialogs.js";
import {
  addHint,
  createActionBar,
  createButton,
  createEmptyState,
  createField,
  createHeading,
  createMutedText,
  createNameInput,
  createSelect,
  h,
  rerenderPage,
  showToast,
} from "../shared/dom.js";
import { MAX_SOURCE_LENGTH } from "../shared/event-filters.js";
import { formatDate } from "../shared/format.js";
import { createDoorField, LIVENESS_MODE_LABELS } from "../shared/liveness.js";
import { session } from "../shared/session.js";

const ALL_COLLECTIONS = "*";
const SOURCE_HINT =
  "Such as front-door. Each face that this key identifies is recorded under this name. " +
  "An identify key with a source signs in to the kiosk.";
const ROLE_OPTIONS = [
  ["identify", "identify: only recognises"],
  ["enroll", "enroll: also manages people"],
  ["admin", "admin: does everything"],
];

/** Resolves to the new key. */
async function promptForKey() {
  const collectionOptions = (await getAllItems("collections")).map(({ name }) => [name, name]);
  if (!session.principal.collection) collectionOptions.push([ALL_COLLECTIONS, "All collections"]);
  const labelInput = createNameInput();
  const roleSelect = createSelect(ROLE_OPTIONS);
  const collectionSelect = createSelect(collectionOptions, session.collection.name);
  const sourceInput = createNameInput({ required: false, maxlength: MAX_SOURCE_LENGTH });
  const door = createDoorField("off");
  const fields = [
    createField("What it is for", labelInput),
    createField("Role", roleSelect),
    createField("Collection", collectionSelect),
    addHint(createField("Source (optional)", sourceInput), SOURCE_HINT),
    door.field,
  ];
  return showFormDialog("New key", fields, "Create", () =>
    postJson("admin/keys", {
      label: labelInput.value,
      role: roleSelect.value,
      collection: collectionSelect.value,
      source: sourceInput.value.trim() || undefined,
      liveness: door.select.value,
    }),
  );
}

async function createKey() {
  const issuedKey = await promptForKey();
  if (!issuedKey) return;
  await showSecretDialog("Key", issuedKey.key);
  rerenderPage();
}

function renderKey({ id, label, role, collection, source, liveness, created_at }) {
  const name = label || "Unlabelled key";

  async function revokeKey() {
    const message = "Whatever uses it is refused at once.";
    if (!(await confirmAction(`Revoke ${name}?`, message, "Revoke"))) return;
    await deleteResource(encodePath`admin/keys/${id}`);
    showToast("Key revoked.");
    rerenderPage();
  }

  const description = [
    collection ?? "All collections",
    source && [" · records as ", h("bdi", {}, source)],
    ` · ${LIVENESS_MODE_LABELS[liveness]}`,
    ` · made ${formatDate(created_at)}`,
  ];
  const revokeProps = { class: "text-button danger", "aria-label": `Revoke ${name}` };
  return h(
    "li",
    { class: "card row" },
    h("div", { class: "grow" }, h("h2", {}, name), createMutedText(description)),
    createActionBar(
      h("span", { class: "badge" }, role),
      createButton("Revoke", revokeKey, revokeProps),
    ),
  );
}

export async function renderKeysPage() {
  const keys = await getAllItems("admin/keys");
  const subtitle = "What may call this service. The server’s own admin key is not listed.";
  return [
    createHeading("Keys", subtitle, createButton("New key", createKey, { class: "primary" })),
    keys.length
      ? h("ul", { class: "stack" }, keys.map(renderKey))
      : createEmptyState("No keys yet", "Give each door or camera an identify key of its own."),
  ];
}
