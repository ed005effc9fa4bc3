import { getJson } from "../shared/api.js";
import {
  createButton,
  createEmptyState,
  createField,
  createHeading,
  createMutedText,
  createPersonLink,
  createSelect,
  createSvgElement,
  h,
  setChildren,
} from "../shared/dom.js";
import { createFaceChip } from "../shared/face-chip.js";
import { formatCount, formatPerson } from "../shared/format.js";

const MAX_POINTS = 5000;
const MAX_POINTER_DISTANCE_PX = 24; // a marker alone is too small a target for a finger
const GOLDEN_ANGLE_DEGREES = 137.5; // as a hue step, separates any number of consecutive hues

/** Returns a linear scale from the range of `values` to 0.05–0.95 of the plot. */
function createScale(values) {
  const [min, max] = [Math.min(...values), Math.max(...values)];
  return (value) => (max > min ? 0.05 + (0.9 * (value - min)) / (max - min) : 0.5);
}

function renderPointDetail({ sample_id, person }, sampleCount, unpinButton) {
  const summary = [createPersonLink(person), createMutedText(formatCount(sampleCount, "photo"))];
  return [createFaceChip(sample_id), h("div", { class: "grow" }, summary), unpinButton];
}

const renderExplanation = () =>
  h(
    "section",
    { class: "card stack" },
    h("h2", {}, "How to read it"),
    createMutedText(
      "Photos that look alike lie close together, so one person’s dots tend to form a group. ",
      "A dot far from its group is worth a look: it may be a poor photo, or someone else.",
    ),
    createMutedText(
      "The axes have no unit. GILTSA flattens each face to two numbers, so different people can ",
      "overlap here and still be told apart, and colours repeat. Review lists the likely mistakes.",
    ),
  );

export async function renderMapPage({ viewState }) {
  const { items: points, total } = await getJson("map", { limit: MAX_POINTS });
  const heading = createHeading("Map", "Each dot is an enrolled photo, coloured by person.");
  if (!points.length)
    return [heading, createEmptyState("No map yet", "It is drawn once there are 20 photos.")];

  const pointsByPersonId = Map.groupBy(points, (point) => point.person.id);
  const personIds = [...pointsByPersonId.keys()];
  const hueByPersonId = new Map(personIds.map((id, index) => [id, index * GOLDEN_ANGLE_DEGREES]));
  const scaleX = createScale(points.map((point) => point.x));
  const scaleY = createScale(points.map((point) => -point.y)); // SVG's y axis points down
  const renderMarker = (point, props) =>
    createSvgElement("circle", {
      cx: `${100 * scaleX(point.x)}%`,
      cy: `${100 * scaleY(-point.y)}%`,
      fill: `oklch(0.66 0.13 ${hueByPersonId.get(point.person.id)})`,
      ...props,
    });

  const toOption = ([{ person }]) => [person.id, formatPerson(person)];
  const personOptions = [...pointsByPersonId.values()].map(toOption);
  personOptions.sort(([, nameA], [, nameB]) => nameA.localeCompare(nameB));
  const personSelect = createSelect([["", "Everyone"], ...personOptions]);
  const selectionLayer = createSvgElement("g", { class: "selected" });
  const detailPanel = h("div", { class: "row point-detail" });
  const unpinButton = createButton("Unpin", () => pinPoint(), { class: "text-button" });
  let pinnedPoint, displayedPoint;

  function showPoint(point) {
    const personPoints = pointsByPersonId.get(point?.person.id) ?? [];
    displayedPoint = point;
    personSelect.value = point?.person.id ?? "";
    const otherPoints = personPoints.filter((other) => other !== point);
    setChildren(
      selectionLayer,
      otherPoints.map((other) => renderMarker(other, { r: 7 })),
      point && renderMarker(point, { r: 11, class: pinnedPoint && "pinned" }),
    );
    const detail = point
      ? renderPointDetail(point, personPoints.length, pinnedPoint && unpinButton)
      : createMutedText("Click or tap a dot to pin its photo here.");
    setChildren(detailPanel, detail);
  }

  function pinPoint(point) {
    pinnedPoint = point;
    viewState.pinnedSampleId = point?.sample_id;
    showPoint(point);
  }

  /** Returns the point that is nearest to the pointer, within MAX_POINTER_DISTANCE_PX. */
  function findNearestPoint({ clientX, clientY }) {
    const { left, top } = plot.getBoundingClientRect();
    const [x, y] = [clientX - left - plot.clientLeft, clientY - top - plot.clientTop];
    const { clientWidth: width, clientHeight: height } = plot;
    let nearestPoint;
    let minDistance = MAX_POINTER_DISTANCE_PX;
    for (const point of points) {
      const distance = Math.hypot(width * scaleX(point.x) - x, height * scaleY(-point.y) - y);
      if (distance <= minDistance) [nearestPoint, minDistance] = [point, distance];
    }
    return nearestPoint;
  }

  function previewPoint(event) {
    if (pinnedPoint || event.pointerType === "touch") return;
    const point = findNearestPoint(event);
    if (point !== displayedPoint) showPoint(point);
  }

  function togglePin(event) {
    const point = findNearestPoint(event);
    pinPoint(point === pinnedPoint ? undefined : point);
    if (pinnedPoint) detailPanel.scrollIntoView({ block: "nearest" });
  }

  personSelect.addEventListener("change", () =>
    pinPoint(pointsByPersonId.get(personSelect.value)?.[0]),
  );
  pinPoint(points.find((point) => point.sample_id === viewState.pinnedSampleId));

  const radius = points.length > 500 ? 3 : 6;
  const markers = points.map((point) => renderMarker(point, { r: radius }));
  const personCountText = formatCount(personIds.length, "person", "people");
  const summary = `${formatCount(points.length, "photo")} of ${personCountText}`;
  const plot = createSvgElement(
    "svg",
    {
      class: "card plot",
      role: "img",
      "aria-label": `A scatter plot of ${summary}`,
      onpointermove: previewPoint,
      onclick: togglePin,
    },
    createSvgElement("g", {}, markers),
    selectionLayer,
  );
  const sidebar = h(
    "div",
    { class: "card stack" },
    detailPanel,
    createField("Highlight", personSelect),
    createMutedText(total > points.length ? `The oldest ${summary}.` : `${summary}.`),
  );
  return [heading, h("div", { class: "map" }, plot, sidebar), renderExplanation()];
}
