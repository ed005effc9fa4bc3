import {
  createField,
  createForm,
  createMutedText,
  createSubmitButton,
  h,
  rerenderPage,
} from "../shared/dom.js";
import { session } from "../shared/session.js";

export function renderSignInPage(errorMessage) {
  const keyInput = h("input", {
    type: "password",
    required: true,
    autofocus: true,
    autocomplete: "off",
  });

  function submitKey() {
    session.signIn(keyInput.value);
    rerenderPage();
  }

  document.title = "Sign in · faceroll";
  const command = h("code", {}, "faceroll admin-key");
  return createForm(
    submitKey,
    { class: "card sign-in" },
    h("img", { src: "console/icon.svg", alt: "" }),
    h("h1", {}, "Sign in to faceroll"),
    errorMessage && h("p", { class: "notice error", role: "alert" }, errorMessage),
    createField("Key", keyInput),
    createSubmitButton("Sign in"),
    createMutedText("Run ", command, " on the server to see the admin key."),
  );
}
