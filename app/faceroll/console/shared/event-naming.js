// Asks who an event, a cluster of events or a track shows, and enrolls the face for that person.

import { encodePath, patchJson, postJson } from "./api.js";
import { promptForPerson } from "./dialogs.js";
import { showError, showToast } from "./dom.js";
import { formatPerson } from "./format.js";

/** Posts the person and `fields` to `path`. Resolves to the response, which has `person`. */
export async function promptAndNameEvents(path, preview, fields = {}) {
  async function onSelect({ id, name, external_id, consent, expires_at }) {
    const reference = id ? { person_id: id } : { person: name, external_id, consent, new: true };
    const response = await postJson(path, { ...reference, ...fields });
    showToast(`Saved as ${formatPerson(response.person)}.`);
    if (!id && expires_at) {
      // `path` takes no expiry. The person now exists, so a failure must not resubmit the dialog.
      await patchJson(encodePath`people/${response.person.id}`, { expires_at }).catch((error) => {
        const message = `The erasure date was not saved. ${error.message}`;
        setTimeout(showError, 0, new Error(message)); // after the dialog has closed
      });
    }
    return response;
  }
  return promptForPerson("Who is this?", { allowNew: true, onSelect, preview });
}
