// HTTP client for /v1. A failed request throws the Error that `createApiError` returns.

import { h, rerenderPage } from "./dom.js";
import { createApiError } from "./errors.js";
import { session } from "./session.js";

const MAX_PAGE_SIZE = 1000;
const MAX_REPLICA_RETRIES = 10;

/** Template tag that percent-encodes each value, so that it stays within one path segment. */
export const encodePath = (strings, ...values) =>
  String.raw(strings, ...values.map(encodeURIComponent));

/** Signs out, and returns the error to throw. */
function handleInvalidKey() {
  const wasSignedIn = session.principal;
  session.signOut();
  if (wasSignedIn) rerenderPage();
  return createApiError({ code: "unauthorized" });
}

/** Throws the abort reason if `signal` caused the failure, else an `unreachable` error. */
function throwNetworkError(signal) {
  signal?.throwIfAborted();
  throw createApiError({ code: "unreachable" });
}

export async function sendRequest(method, path, { query, body, headers, signal } = {}) {
  // Only printable ASCII is safe in a header value; fetch() throws on some other characters.
  if (/[^ -~]/.test(session.apiKey)) throw handleInvalidKey();
  headers = { ...headers, Authorization: `Bearer ${session.apiKey}` };
  if (body && !(body instanceof FormData)) {
    headers["Content-Type"] = "application/json";
    body = JSON.stringify(body);
  }
  const parameters = Object.entries({ collection: session.collection.id, ...query });
  const url = `v1/${path}?${new URLSearchParams(parameters.filter(([, value]) => value))}`;
  const options = { method, headers, body, signal, cache: "no-store" };
  const response = await fetch(url, options).catch(() => throwNetworkError(signal));
  if (response.ok) return response;
  if (response.status === 401) throw handleInvalidKey();
  const problem = await response.json().catch(() => ({}));
  throw createApiError({ ...problem, status: response.status });
}

/** Only one replica has a camera's tracks. The others do nothing, and a retry may reach it. */
function sendRequestWithRetry(method, path, options, retryCount = 0) {
  return sendRequest(method, path, options).catch((error) => {
    if (error.code !== "camera_on_other_replica" || retryCount >= MAX_REPLICA_RETRIES) throw error;
    return sendRequestWithRetry(method, path, options, retryCount + 1);
  });
}

async function requestJson(method, path, options) {
  const response = await sendRequestWithRetry(method, path, options);
  if (response.status === 204) return null;
  return response.json().catch(() => throwNetworkError(options?.signal));
}

export const getJson = (path, query, signal) => requestJson("GET", path, { query, signal });
export const postJson = (path, body) => requestJson("POST", path, { body });
export const patchJson = (path, body) => requestJson("PATCH", path, { body });
export const deleteResource = (path, body) => requestJson("DELETE", path, { body });

/** Returns the items of every page of a paginated list. */
export async function getAllItems(path, query, signal) {
  const { items, next } = await getJson(path, { ...query, limit: MAX_PAGE_SIZE }, signal);
  return next ? items.concat(await getAllItems(path, { ...query, cursor: next }, signal)) : items;
}

export async function downloadFile(path, fileName, query) {
  const response = await sendRequest("GET", path, { query });
  const href = URL.createObjectURL(await response.blob().catch(() => throwNetworkError()));
  h("a", { href, download: fileName }).click();
  URL.revokeObjectURL(href);
}

export const postForm = (path, body, signal) => requestJson("POST", path, { body, signal });

export function postImage(path, image, fields, signal) {
  const body = new FormData();
  for (const [name, value] of Object.entries({ image, ...fields })) {
    // A form would name a Blob "blob", which the server would store as its `source_name`.
    if (value instanceof Blob) body.append(name, value, value.name ?? "camera.jpg");
    else if (value !== null && value !== undefined)
      body.append(name, typeof value === "object" ? JSON.stringify(value) : value);
  }
  return postForm(path, body, signal);
}

export const detectFaces = (image, signal) => postImage("detect", image, {}, signal);
export const identifyImage = (image, liveness, signal) =>
  postImage("identify", image, { liveness }, signal);
export const identifyFrame = (image, stream, liveness, signal) =>
  postImage("identify/frame", image, { stream, liveness }, signal);
export const identifyVideo = (video, signal) =>
  postImage("identify/video", null, { video }, signal);
export const enrollImage = (image, fields) => postImage("enroll", image, fields);
