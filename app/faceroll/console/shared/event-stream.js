// Reads GET /v1/events/stream with fetch, because EventSource cannot send the Authorization header.

import { sendRequest } from "./api.js";
import { sleep } from "./dom.js";

const RECONNECT_DELAY_MS = 2000;
const IDLE_TIMEOUT_MS = 20_000; // the server sends a keep-alive comment every 5 s

/** Returns the fields of one message. The server writes each field on a single line. */
function parseMessage(text) {
  const fields = text.matchAll(/(?:^|\n)(id|data): ([^\n]*)/g);
  return Object.fromEntries(fields.map(([, name, value]) => [name, value]));
}

/** Yields one connection's messages. Throws after IDLE_TIMEOUT_MS, or when the tab is hidden. */
async function* readMessages(lastEventId, parentSignal) {
  const controller = new AbortController();
  const signal = AbortSignal.any([parentSignal, controller.signal]);
  const disconnect = () => controller.abort();
  // A browser opens only six HTTP/1.1 connections to a server, which hidden tabs would exhaust.
  document.addEventListener("visibilitychange", disconnect, { signal });
  let idleTimer = setTimeout(disconnect, IDLE_TIMEOUT_MS);
  try {
    const headers = lastEventId && { "Last-Event-ID": lastEventId };
    const response = await sendRequest("GET", "events/stream", { headers, signal });
    const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
    let buffer = "";
    for (let chunk; !(chunk = await reader.read()).done; ) {
      clearTimeout(idleTimer);
      idleTimer = setTimeout(disconnect, IDLE_TIMEOUT_MS);
      const messages = (buffer + chunk.value).split("\n\n");
      buffer = messages.pop();
      yield* messages.map(parseMessage);
    }
  } finally {
    clearTimeout(idleTimer);
    disconnect();
  }
}

/**
 * Calls `onEvent(event)` for each new or changed event, and resumes after a disconnect, until
 * `signal` aborts. `onStart()` must load the events from before the first connection.
 */
export async function followEvents({ onStart, onEvent, onConnectionChange, signal }) {
  let lastEventId;
  while (!signal.aborted) {
    await new Promise(requestAnimationFrame); // suspends the loop while the tab is hidden
    try {
      for await (const { id, data } of readMessages(lastEventId, signal)) {
        if (!lastEventId) await onStart();
        onConnectionChange(true);
        if (data) onEvent(JSON.parse(data));
        lastEventId = id ?? lastEventId;
      }
    } catch {
      // Every failure is retried. A revoked key signs out, which aborts `signal`.
    }
    onConnectionChange(false);
    await sleep(RECONNECT_DELAY_MS);
  }
}
