// Asks which face of a group photo to enroll.

import { createButton, h } from "./dom.js";
import { createFaceThumbnail } from "./picture.js";

/** Resolves to the index of the selected face of `photo`, or to null if the photo is skipped. */
export async function promptForFace(viewer, photo, signal) {
  signal.throwIfAborted();
  const { promise, resolve } = Promise.withResolvers();
  signal.addEventListener("abort", () => resolve(null));
  viewer.showPicture(photo.picture, photo.isMirrored);
  viewer.showFaceBoxes(photo.detection, { onSelect: handlePictureClick });
  viewer.setCaption("Choose the face that you mean");

  // A face in a large group is smaller than a fingertip, so each also has a full-size button.
  const buttons = photo.detection.faces.map((_, index) => {
    const props = { "aria-label": `Face ${index + 1}` };
    const button = createButton(createFaceThumbnail(photo, index), () => resolve(index), props);
    viewer.linkToFaceBox(button, index);
    return button;
  });
  function handlePictureClick(index, isPrecise) {
    if (isPrecise) return resolve(index);
    viewer.setCaption("Tap the enlarged face to confirm");
    buttons[index].focus();
  }
  const pickerProps = { class: "face-picker", role: "group", "aria-label": "Faces", tabindex: -1 };
  const picker = h("div", pickerProps, buttons);
  const skipButton = createButton("Skip this photo", () => resolve(null));
  viewer.addPanel(picker);
  viewer.addControl(skipButton);
  // Typing in the name field continues: a space would otherwise press a face's button.
  if (!document.activeElement.matches("input")) picker.focus({ preventScroll: true });
  viewer.scrollIntoView();

  const faceIndex = await promise;
  picker.remove();
  skipButton.remove();
  signal.throwIfAborted();
  return faceIndex;
}
