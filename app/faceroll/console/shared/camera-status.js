// A camera's state and error, in the console's words.

import { h } from "./dom.js";

const STATE_BADGES = {
  connecting: ["Connecting", "neutral"],
  running: ["Running", ""],
  failed: ["Not working", "error"],
  disabled: ["Disabled", "warning"],
};

export const STATE_POLL_INTERVAL_MS = 2000;
export const SELF_SIGNED_LABEL = "Accept a self-signed certificate";

export const formatCameraError = (error) =>
  error?.replace("set verify_tls to false", `select “${SELF_SIGNED_LABEL}” under More settings`);

/** A `badge` and an error `notice`. It writes only changes, which a screen reader announces. */
export class CameraStatus {
  badge = h("span", { role: "status" });
  notice = h("p", { class: "notice error", role: "alert" });

  constructor(camera) {
    this.showCamera(camera);
  }

  showCamera({ state, error }) {
    const [label, severity] = STATE_BADGES[state];
    const message = formatCameraError(error) ?? "";
    if (this.badge.textContent !== label) this.badge.textContent = label;
    if (this.notice.textContent !== message) this.notice.textContent = message;
    this.badge.className = `badge ${severity}`;
    this.notice.hidden = !message;
  }
}
