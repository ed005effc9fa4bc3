// The People page's checkboxes, and the bar that acts on the selected people.

import { deletePeople } from "./bulk-deletion.js";
import { createActionBar, createButton, h } from "./dom.js";
import { formatPerson } from "./format.js";

export class PeopleSelection {
  #ids;
  #container;
  #countLabel = h("strong", { class: "grow", role: "status" });

  /** `ids` is a Set, which this mutates. `listPeople()` resolves to everyone who is listed. */
  constructor(ids, container, { listPeople, onDelete }) {
    this.#ids = ids;
    this.#container = container;
    const selectAll = async () => this.#setIds([...ids, ...(await listPeople()).map((p) => p.id)]);
    const deleteSelected = async () => onDelete(await deletePeople("ids", [...ids]));
    const actionBar = createActionBar(
      createButton("Select all", selectAll, { class: "text-button" }),
      createButton("Clear", () => this.#setIds([]), { class: "text-button" }),
      createButton("Delete…", deleteSelected, { class: "primary danger" }),
    );
    this.bar = h("div", { class: "card row selection-bar" }, this.#countLabel, actionBar);
    this.#updateBar();
  }

  createCheckbox(person) {
    const checkbox = h("input", {
      type: "checkbox",
      value: person.id,
      checked: this.#ids.has(person.id),
      "aria-label": `Select ${formatPerson(person)}`,
    });
    checkbox.addEventListener("change", () => {
      if (checkbox.checked) this.#ids.add(person.id);
      else this.#ids.delete(person.id);
      this.#updateBar();
    });
    return h("label", { class: "person-checkbox" }, checkbox); // the label enlarges the target
  }

  #setIds(ids) {
    this.#ids.clear();
    for (const id of ids) this.#ids.add(id);
    for (const checkbox of this.#container.querySelectorAll("input"))
      checkbox.checked = this.#ids.has(checkbox.value);
    this.#updateBar();
  }

  #updateBar() {
    this.bar.hidden = !this.#ids.size;
    this.#countLabel.textContent = `${this.#ids.size.toLocaleString("en")} selected`;
  }
}
