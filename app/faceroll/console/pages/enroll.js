import { detectFaces, encodePath, getJson } from "../shared/api.js";
import {
  createFileInput,
  createInsecureContextNotice,
  isCameraSupported,
} from "../shared/capture.js";
import {
  createActionBar,
  createButton,
  createForm,
  createHeading,
  createLink,
  createMutedText,
  createNotice,
  createSubmitButton,
  h,
  renderPersonName,
  setChildren,
  showToast,
} from "../shared/dom.js";
import { EnrollForm } from "../shared/enroll-form.js";
import { enrollForPerson, NameEnroller } from "../shared/enrollment.js";
import { promptForFace } from "../shared/face-picker.js";
import { formatCount } from "../shared/format.js";
import { isConsentRequired } from "../shared/person-fields.js";
import { fetchPicture } from "../shared/picture.js";
import { capturePoses, POSE_COUNT } from "../shared/pose-capture.js";
import { renderEnrollmentResult } from "../shared/results.js";
import { Viewer } from "../shared/viewer.js";

const LIST_FORMAT = new Intl.ListFormat("en");

export async function renderEnrollPage({ parameter: personId, signal: pageSignal }) {
  const initialPerson = personId && (await getJson(encodePath`people/${personId}`));
  const personForm = new EnrollForm(initialPerson, await isConsentRequired());
  const { nameField, fields } = personForm;
  const cameraButton = createSubmitButton("Use the camera");
  const viewer = new Viewer("Drop or paste photos here");
  const resultList = h("ul", { class: "stack", "aria-live": "polite" });
  const completionPanel = h("div", { class: "stack" });
  const enrollments = new Set(); // of the latest task, except those that were undone
  let problems = []; // the latest task's messages about photos that it did not store
  let activeTask = null;
  pageSignal.addEventListener("abort", () => activeTask?.controller.abort());

  /** Runs `enroll(task)`, after the previous task has stopped: tasks share the viewer. */
  async function runTask(enroll, images) {
    const previousTask = activeTask;
    const controller = new AbortController();
    const { signal } = controller;
    const enroller = new NameEnroller(signal, () => personForm.promptForValues());
    const { promise: completion, resolve: markComplete } = Promise.withResolvers();
    const task = (activeTask = { controller, signal, enroller, images, completion });
    nameField.commitEdit();
    previousTask?.controller.abort();
    await previousTask?.completion;

    enrollments.clear();
    problems = [];
    completionPanel.replaceChildren();
    cameraButton.disabled = true; // so that Enter in the name field only commits the name
    fields.element.inert = true; // a partly typed id must not be stored
    const stopButton = createButton("Stop", () => controller.abort());
    viewer.addControl(stopButton);
    try {
      await enroll(task);
    } catch (error) {
      if (!signal.aborted) problems.push(error.message);
    }
    controller.abort(); // releases the camera
    viewer.showPlaceholder();
    stopButton.remove();
    markComplete();
    if (activeTask !== task) return;
    activeTask = null;
    cameraButton.disabled = fields.element.inert = false;
    updateCompletion();
    if (!nameField.isEditing) completionPanel.querySelector("a")?.focus();
    completionPanel.scrollIntoView({ block: "nearest" });
  }

  function renderCompletion(people) {
    const identifyLink = isCameraSupported
      ? createLink("identify/live", "Try it live", { class: "button primary" })
      : createLink("identify", "Try it", { class: "button primary" });
    const resetButton = createButton("Enroll someone else", () => {
      enrollments.clear();
      problems = [];
      updateCompletion();
      personForm.reset();
    });
    const subject = LIST_FORMAT.formatToParts([...people.keys()]).map(({ type, value }) =>
      type === "element" ? renderPersonName(people.get(value)) : value,
    );
    const title = h("h2", {}, subject, people.size > 1 ? " are enrolled" : " is enrolled");
    const actionBar = createActionBar(identifyLink, resetButton);
    return h("div", { class: "card stack completion" }, title, actionBar);
  }

  function updateCompletion() {
    const people = new Map([...enrollments].map(({ person }) => [person.id, person]));
    const notice = problems.length && createNotice(problems.join("\n"), "error problems");
    const completion = !activeTask && people.size && renderCompletion(people);
    if (notice) notice.role = "alert";
    setChildren(completionPanel, completion, notice);
  }

  /** Resolves to the values in the form now. If the user declines to give them, stops the task. */
  async function readValues({ controller, signal }) {
    const showHint = () => viewer.setCaption("Finish the name, then press Enter");
    const values = await personForm.readValues(signal, showHint);
    if (!values) controller.abort();
    signal.throwIfAborted();
    return values;
  }

  async function enrollFace(task, capture) {
    const values = await readValues(task);
    try {
      const enrollment = await task.enroller.enrollFace(capture, values);
      if (enrollment) personForm.markUsed();
      return enrollment;
    } catch (error) {
      if (error.code !== "consent_required" || fields.requiresConsent) throw error;
      fields.requireConsent();
      return enrollFace(task, capture);
    }
  }

  function showEnrollment(enrollment) {
    const card = renderEnrollmentResult(enrollment, () => {
      card.remove();
      // A duplicate refers to the same sample, which no longer exists.
      for (const other of enrollments)
        if (other.samples[0].id === enrollment.samples[0].id) enrollments.delete(other);
      updateCompletion();
    });
    enrollments.add(enrollment);
    resultList.prepend(card);
  }

  /** Stores the poses after the last one, so that they all get the same name. */
  async function enrollFromCamera(task) {
    const captures = await capturePoses(viewer, task.signal);
    viewer.showPlaceholder("Saving…");
    const enrollment = await enrollFace(task, captures[0]);
    if (!enrollment) return;
    showEnrollment(enrollment);
    for (const capture of captures.slice(1)) {
      task.signal.throwIfAborted();
      showEnrollment(await enrollForPerson(capture, enrollment.person));
    }
    if (captures.length < POSE_COUNT)
      problems.push(`Only ${captures.length} of ${POSE_COUNT} poses showed the same face.`);
  }

  async function enrollFromFile(task, image) {
    const { signal } = task;
    const photo = { image, detection: await detectFaces(image, signal) };
    const faceCount = photo.detection.faces.length;
    if (!faceCount) throw new Error("No face was found. Try a clearer photo.");
    let faceIndex = 0;
    if (faceCount > 1) {
      photo.picture = await fetchPicture(image, signal);
      faceIndex = await promptForFace(viewer, photo, signal);
      if (faceIndex === null) return;
      viewer.showPlaceholder("Saving…");
      nameField.commitEdit(); // on iOS, a tap on the picture does not blur the field
    }
    const enrollment = await enrollFace(task, { photo, faceIndex });
    if (enrollment) showEnrollment(enrollment);
  }

  /** `task.images` is a queue, which handleImages extends while this runs. */
  async function enrollFromFiles(task) {
    const { images, signal } = task;
    let index = 0;
    try {
      await readValues(task);
      for (; index < images.length; index++) {
        signal.throwIfAborted();
        viewer.showPlaceholder(`Reading photo ${index + 1} of ${images.length}`);
        await enrollFromFile(task, images[index]).catch((error) => {
          signal.throwIfAborted();
          problems.push(`${images[index].name}: ${error.message}`);
          updateCompletion();
        });
      }
    } finally {
      if (index < images.length) {
        const message = `Stopped: ${formatCount(images.length - index, "photo")} not enrolled.`;
        if (pageSignal.aborted) showToast(message, "error");
        else problems.push(message);
      }
    }
  }

  async function handleImages(images) {
    if (!activeTask?.images || activeTask.signal.aborted) return runTask(enrollFromFiles, images);
    activeTask.images.push(...images);
    showToast(`${formatCount(images.length, "photo")} added to the queue.`);
  }

  const form = createForm(
    () => isCameraSupported && runTask(enrollFromCamera),
    { class: "card stack" },
    personForm.elements,
    createActionBar(
      isCameraSupported && cameraButton,
      createFileInput(handleImages, { multiple: true, signal: pageSignal }),
    ),
    isCameraSupported
      ? createMutedText("The camera takes three photos by itself.")
      : createInsecureContextNotice(),
  );
  return [
    createHeading("Enroll", "Teach faceroll a face. Only the face is kept, never the whole photo."),
    h(
      "div",
      { class: "capture-layout" },
      h("div", { class: "stack" }, form, completionPanel),
      viewer.element,
      resultList,
    ),
  ];
}
