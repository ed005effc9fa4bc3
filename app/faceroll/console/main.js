// Entry point: authenticates, and renders the page named by the URL fragment `#/page/parameter`.

import { renderAttendancePage } from "./pages/attendance.js";
import { renderAuditPage } from "./pages/audit.js";
import { renderCalibrationPage } from "./pages/calibration.js";
import { renderCameraPage } from "./pages/camera.js";
import { renderCamerasPage } from "./pages/cameras.js";
import { openCollection, renderCollectionsPage } from "./pages/collections.js";
import { renderEnrollPage } from "./pages/enroll.js";
import { renderEventsPage } from "./pages/events.js";
import { renderIdentifyPage } from "./pages/identify.js";
import { renderKeysPage } from "./pages/keys.js";
import { renderKioskPage } from "./pages/kiosk.js";
import { renderLivenessPage } from "./pages/liveness.js";
import { renderMapPage } from "./pages/map.js";
import { renderModelPage } from "./pages/model.js";
import { renderNotificationsPage } from "./pages/notifications.js";
import { renderPeoplePage } from "./pages/people.js";
import { renderPersonPage } from "./pages/person.js";
import { renderReviewPage } from "./pages/review.js";
import { renderSignInPage } from "./pages/sign-in.js";
import { renderUnknownsPage } from "./pages/unknowns.js";
import { getJson } from "./shared/api.js";
import { promptForName } from "./shared/dialogs.js";
import {
  createButton,
  createEmptyState,
  createLink,
  h,
  renderCodeSpans,
  rerenderPage,
  suppressRepeatedClick,
} from "./shared/dom.js";
import { hasRole, session } from "./shared/session.js";
import { getViewState } from "./shared/view-state.js";

// `render({ parameter, signal, viewState })` returns the page's nodes. `signal` aborts on
// navigation, and Back or Forward passes the same `viewState` object again.
// `parent` or `tabGroup` names the navigation link to highlight, if it is not the page's own.
const ROUTES = {
  enroll: { render: renderEnrollPage, title: "Enroll", role: "enroll" },
  identify: { render: renderIdentifyPage, title: "Identify", role: "identify" },
  kiosk: { render: renderKioskPage, title: "Kiosk", role: "identify", parent: "identify" },
  cameras: { render: renderCamerasPage, title: "Cameras", role: "admin" },
  camera: { render: renderCameraPage, title: "Camera", role: "admin", parent: "cameras" },
  events: { render: renderEventsPage, title: "Events", role: "enroll", tabGroup: "events" },
  unknowns: { render: renderUnknownsPage, title: "Unknowns", role: "enroll", tabGroup: "events" },
  attendance: {
    render: renderAttendancePage,
    title: "Attendance",
    role: "enroll",
    tabGroup: "events",
  },
  notifications: {
    render: renderNotificationsPage,
    title: "Notifications",
    role: "admin",
    tabGroup: "events",
  },
  people: { render: renderPeoplePage, title: "People", role: "enroll" },
  person: { render: renderPersonPage, title: "Person", role: "enroll", parent: "people" },
  review: { render: renderReviewPage, title: "Review", role: "enroll", tabGroup: "review" },
  map: { render: renderMapPage, title: "Map", role: "enroll", tabGroup: "review" },
  model: { render: renderModelPage, title: "Model", role: "enroll", tabGroup: "model" },
  collections: {
    render: renderCollectionsPage,
    title: "Collections",
    role: "admin",
    tabGroup: "model",
  },
  keys: { render: renderKeysPage, title: "Keys", role: "admin", tabGroup: "model" },
  liveness: { render: renderLivenessPage, title: "Liveness", role: "admin", tabGroup: "model" },
  calibration: {
    render: renderCalibrationPage,
    title: "Calibration",
    role: "admin",
    parent: "model",
  },
  audit: { render: renderAuditPage, title: "Audit", role: "admin" },
};

const header = document.querySelector("header");
const main = document.querySelector("main");
let navigationController = new AbortController();
let displayedViewState = null;

/** Handles a `#key=KEY` link, and removes the key from the address bar and the history entry. */
function signInFromUrl() {
  const apiKey = new URLSearchParams(location.hash.slice(1)).get("key");
  if (apiKey === null) return;
  history.replaceState(null, "", location.pathname);
  session.signIn(apiKey);
}

function signOut() {
  session.signOut();
  rerenderPage();
}

async function getDefaultRouteName() {
  if (!hasRole("enroll") && session.principal.source) return "kiosk";
  const isGalleryEmpty = hasRole("enroll") && !(await getJson("people", { limit: 1 })).total;
  return isGalleryEmpty ? "enroll" : "identify";
}

async function changeCollection() {
  if (hasRole("admin")) return location.assign("#/collections");
  // Listing collections requires the admin role, so other roles enter a name.
  const findCollection = (name) => getJson("collection", { collection: name });
  const currentName = session.collection.name;
  const collection = await promptForName("Open a collection", "Open", currentName, findCollection);
  if (collection) openCollection(collection);
}

/** Fetches the selected collection's name, which another client may have changed. */
async function refreshCollectionName(signal) {
  if (!session.collection.id) return;
  session.selectCollection(await getJson("collection", {}, signal));
}

function updateHeader(activeRouteName) {
  header.hidden = false;
  for (const link of header.querySelectorAll("nav a")) {
    const routeName = link.hash.slice(2);
    link.hidden = !hasRole(ROUTES[routeName].role);
    link.ariaCurrent = routeName === activeRouteName ? "page" : null;
  }
  const label = [h("small", {}, "Collection "), h("bdi", {}, session.collection.name)];
  const collectionControl = session.principal.collection
    ? h("p", { class: "collection" }, label)
    : createButton(label, changeCollection, { class: "collection" });
  const signOutButton = createButton("Sign out", signOut, { class: "text-button" });
  header.querySelector("#account").replaceChildren(collectionControl, signOutButton);
}

function renderTabs(activeRoute) {
  if (!activeRoute.tabGroup) return null;
  const tabs = Object.entries(ROUTES)
    .filter(([, route]) => route.tabGroup === activeRoute.tabGroup && hasRole(route.role))
    .map(([name, route]) =>
      createLink(name, route.title, { "aria-current": route === activeRoute && "page" }),
    );
  return tabs.length > 1 && h("nav", { class: "tabs", "aria-label": "In this section" }, tabs);
}

async function renderRoute(signal, viewState) {
  if (!session.apiKey) return renderSignInPage();
  // Refetched on each navigation, because its `notice` clears when the models load.
  session.principal = await getJson("key", {}, signal);
  let [, routeName, parameter] = location.hash.split("/");
  try {
    await refreshCollectionName(signal);
  } catch (error) {
    signal.throwIfAborted();
    if (session.principal) updateHeader();
    // The Collections page is where an admin replaces a deleted collection.
    if (error.code !== "collection_not_found" || routeName !== "collections") throw error;
  }
  if (!Object.hasOwn(ROUTES, routeName) || !hasRole(ROUTES[routeName].role)) {
    updateHeader(); // keeps the account controls usable if the next request fails
    routeName = await getDefaultRouteName();
    signal.throwIfAborted();
    history.replaceState(history.state, "", `#/${routeName}`);
  }
  const route = ROUTES[routeName];
  viewState.routeName = routeName;
  updateHeader(route.parent ?? route.tabGroup ?? routeName);
  document.title = `${route.title} · faceroll`;
  return [renderTabs(route), await route.render({ parameter, signal, viewState })];
}

function renderBanner() {
  const notice = session.principal?.notice;
  if (!notice) return null;
  const title = h("strong", {}, "Recognition is limited. ");
  return h("p", { class: "notice warning", role: "status" }, title, renderCodeSpans(notice));
}

function renderErrorPage(error) {
  if (error.code === "unauthorized") return renderSignInPage("That key was not accepted.");
  const props = { class: "button primary" };
  let control = createButton("Try again", rerenderPage, props);
  if (error.code === "person_not_found") control = createLink("people", "All people", props);
  if (error.code === "camera_not_found") control = createLink("cameras", "All cameras", props);
  if (error.code === "collection_not_found")
    control = createButton("Open the default collection", () => openCollection(), props);
  return [h("h1", {}, "This page did not load"), createEmptyState(error.message, "", control)];
}

async function showCurrentPage() {
  signInFromUrl();
  const viewState = getViewState({ scrollY: 0, previousRouteName: displayedViewState?.routeName });
  if (displayedViewState) displayedViewState.scrollY = scrollY;
  navigationController.abort();
  const { signal } = (navigationController = new AbortController());
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
  main.ariaBusy = "true";
  main.inert = true; // its controls act on data that may no longer exist
  const nodes = await renderRoute(signal, viewState).catch(renderErrorPage);
  if (signal.aborted) return;
  header.hidden = !session.principal;
  main.replaceChildren(h("div", { class: "page" }, renderBanner(), nodes));
  main.ariaBusy = null;
  main.inert = false;
  if (viewState !== displayedViewState) scrollTo(0, viewState.scrollY);
  displayedViewState = viewState;
  // Screen readers announce a client-side navigation only if the focus moves.
  const focusTarget = main.querySelector("[autofocus]") ?? main.querySelector("h1");
  if (focusTarget.matches("h1")) focusTarget.tabIndex = -1;
  focusTarget.focus({ preventScroll: true });
}

// The browser would restore the position before the page's content has loaded.
history.scrollRestoration = "manual";
addEventListener("hashchange", showCurrentPage);
addEventListener("click", suppressRepeatedClick, { capture: true });
addEventListener("rerender", showCurrentPage);
showCurrentPage();
