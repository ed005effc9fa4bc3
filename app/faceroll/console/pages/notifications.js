import {
  deleteResource,
  encodePath,
  getAllItems,
  getJson,
  patchJson,
  postJson,
} from "../shared/api.js";
import { confirmAction, showFormDialog, showSecretDialog } from "../shared/dialogs.js";
import {
  addHint,
  createActionBar,
  createButton,
  createEmptyState,
  createField,
  createHeading,
  createMutedText,
  createNotice,
  createSelect,
  h,
  renderCodeSpans,
  rerenderPage,
  showToast,
} from "../shared/dom.js";
import { formatCount, formatDateTime } from "../shared/format.js";

const MAX_URL_LENGTH = 2000;
const EVENT_TYPE_LABELS = {
  "face.matched": "Known people",
  "face.unknown": "Strangers",
  "face.spoof": "Photos and screens",
  "camera.offline": "Camera outages",
  "camera.online": "Camera recoveries",
};
const EVENT_TYPE_OPTIONS = [
  ["face.matched face.unknown", "Known people and strangers"],
  ["face.unknown", "Strangers only"],
  ["face.matched", "Known people only"],
  ["face.spoof", "Photos and screens only"],
  ["face.matched face.unknown face.spoof", "Everyone, and photos and screens"],
  ["camera.offline camera.online", "Camera outages and recoveries"],
];
const MAX_AGE_OPTIONS = [
  ["60", "1 minute, for alerts"],
  ["3600", "1 hour"],
  ["604800", "7 days, for records"],
];

async function createWebhook() {
  const urlInput = h("input", {
    type: "url",
    required: true,
    maxlength: MAX_URL_LENGTH,
    autocomplete: "off",
    placeholder: "https://example.com/faceroll",
  });
  const typeSelect = createSelect(EVENT_TYPE_OPTIONS);
  const maxAgeSelect = createSelect(MAX_AGE_OPTIONS);
  const fields = [
    createField("URL", urlInput),
    createField("Notify about", typeSelect),
    addHint(createField("Retry for", maxAgeSelect), "An older message is dropped."),
  ];
  const webhook = await showFormDialog("New webhook", fields, "Create", () =>
    postJson("admin/webhooks", {
      url: urlInput.value,
      event_types: typeSelect.value.split(" "),
      max_age_seconds: Number(maxAgeSelect.value),
    }).catch((error) => {
      // Only `detail` says which rule the URL breaks.
      if (error.code === "invalid_request")
        error.message = error.problem.detail.replace(/^url\b/, "The URL");
      throw error;
    }),
  );
  if (!webhook) return;
  await showSecretDialog("Signing secret", webhook.secret);
  rerenderPage();
}

function formatDeliveries({ event_types, last_success_time, pending_count, expired_count }) {
  const parts = [
    event_types.map((type) => EVENT_TYPE_LABELS[type] ?? type).join(", "),
    last_success_time
      ? `last delivery ${formatDateTime(last_success_time)}`
      : "no event delivered yet",
    pending_count && `${formatCount(pending_count, "message")} waiting`,
    expired_count && `${formatCount(expired_count, "message")} dropped`,
  ];
  return parts.filter(Boolean).join(" · ");
}

function renderWebhook(webhook) {
  const { id, url, enabled, last_error, last_error_time, last_success_time } = webhook;
  const path = encodePath`admin/webhooks/${id}`;
  const isFailing = last_error && new Date(last_error_time) > new Date(last_success_time);

  async function sendTestMessage() {
    const { delivered, error } = await postJson(`${path}/test`);
    if (delivered) showToast("The test was delivered.");
    else showToast(`The test failed: ${error}`, "error");
    rerenderPage();
  }

  async function toggleWebhook() {
    const message = "Its waiting messages are dropped, and nothing is queued while it is off.";
    if (enabled && !(await confirmAction("Disable this webhook?", message, "Disable"))) return;
    await patchJson(path, { enabled: !enabled });
    rerenderPage();
  }

  async function deleteWebhook() {
    const message = `Nothing more is sent to ${url}.`;
    if (!(await confirmAction("Delete this webhook?", message, "Delete"))) return;
    await deleteResource(path);
    showToast("Webhook deleted.");
    rerenderPage();
  }

  const renderAction = (label, onClick, className) =>
    createButton(label, onClick, { class: className, "aria-label": `${label}: ${url}` });
  const [state, severity] = !enabled
    ? ["Disabled", "warning"]
    : isFailing
      ? ["Failing", "error"]
      : ["Enabled", ""];
  const errorText = last_error && `Last failure, ${formatDateTime(last_error_time)}: ${last_error}`;
  return h(
    "li",
    { class: "card stack webhook" },
    renderStatusHeading(h("h3", { class: "grow" }, url), state, severity),
    createMutedText(formatDeliveries(webhook)),
    errorText && createNotice(errorText, isFailing ? "error" : ""),
    createActionBar(
      renderAction("Send a test", sendTestMessage),
      renderAction(enabled ? "Disable" : "Enable", toggleWebhook, enabled && "text-button"),
      renderAction("Delete", deleteWebhook, "text-button danger"),
    ),
  );
}

const renderStatusHeading = (heading, state, severity) =>
  h("div", { class: "row" }, heading, h("span", { class: `badge ${severity}` }, state));

function renderMqttStatus({ enabled, connected, broker, error }) {
  const [state, severity] = !enabled
    ? ["Off", "neutral"]
    : connected
      ? ["Connected", ""]
      : ["Not connected", "error"];
  const setupText = "Set `FACEROLL_MQTT_URL` on the server to publish events to a broker.";
  const brokerText = broker
    ? `Broker: ${broker}`
    : "Only a key for all collections sees the broker and its errors.";
  return h(
    "section",
    { class: "card stack" },
    renderStatusHeading(h("h2", { class: "grow" }, "MQTT and Home Assistant"), state, severity),
    createMutedText(enabled ? brokerText : renderCodeSpans(setupText)),
    error && createNotice(error, "error"),
  );
}

export async function renderNotificationsPage({ signal }) {
  const [webhooks, mqttStatus] = await Promise.all([
    getAllItems("admin/webhooks", {}, signal),
    getJson("admin/mqtt", {}, signal),
  ]);
  const subtitle = "Tell other systems about each event. Mute a person on their page.";
  const addButton = createButton("New webhook", createWebhook, { class: "primary" });
  const webhookList = h("ul", { class: "stack" }, webhooks.map(renderWebhook));
  return [
    createHeading("Notifications", subtitle, addButton),
    webhooks.length
      ? h("section", { class: "stack" }, h("h2", {}, "Webhooks"), webhookList)
      : createEmptyState("No webhooks yet", "A webhook sends each event to a URL, signed."),
    renderMqttStatus(mqttStatus),
  ];
}
