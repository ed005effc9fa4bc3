// The selected collection's settings.

import { getAllItems } from "./api.js";
import { hasRole, isSelectedCollection } from "./session.js";

/** Resolves to undefined for a role that cannot list collections. */
export async function fetchCollectionSettings() {
  if (hasRole("admin")) return (await getAllItems("collections")).find(isSelectedCollection);
}
