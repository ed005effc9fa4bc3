// The API key and the selected collection. sessionStorage limits both to the lifetime of the tab.

import { clearViewStates } from "./view-state.js";

const DEFAULT_COLLECTION = { id: null, name: "default" };
const ROLES_BY_PRIVILEGE = ["identify", "enroll", "admin"];

export const session = {
  principal: null, // latest response of GET /v1/key

  get apiKey() {
    return sessionStorage.getItem("key");
  },
  /** `{ id, name }`. Requests send `id`, which survives a rename. Null is the key's default. */
  get collection() {
    if (this.principal?.collection) return { id: null, name: this.principal.collection };
    return JSON.parse(sessionStorage.getItem("selectedCollection")) ?? DEFAULT_COLLECTION;
  },
  selectCollection({ id, name } = DEFAULT_COLLECTION) {
    if (this.principal?.collection) return;
    if (id !== this.collection.id) clearViewStates();
    sessionStorage.setItem("selectedCollection", JSON.stringify({ id, name }));
  },
  signIn(apiKey) {
    this.signOut();
    sessionStorage.setItem("key", apiKey.trim());
  },
  signOut() {
    sessionStorage.clear();
    clearViewStates();
    this.principal = null;
  },
};

export const hasRole = (role) =>
  ROLES_BY_PRIVILEGE.indexOf(session.principal.role) >= ROLES_BY_PRIVILEGE.indexOf(role);

export const isSelectedCollection = ({ id, name }) =>
  session.collection.id ? id === session.collection.id : name === session.collection.name;
