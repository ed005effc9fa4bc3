// Positions the labels of face boxes within the picture, clear of other faces and of each other.

export const MAX_SMALL_GROUP_SIZE = 3;
const GAP_PX = 1;
// A label may lie inside its own box if the box is this many times as high.
const MIN_BOX_TO_LABEL_RATIO = 3;

const hasOverlap = (a, b) =>
  a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom;

/** Returns the first free rectangle for a label of `size`: below, above or inside `box`. */
function findLabelRect({ width, height }, box, bounds, obstacles) {
  const centeredLeft = box.left + (box.width - width) / 2;
  const left = Math.max(bounds.left, Math.min(centeredLeft, bounds.right - width));
  const tops = [box.bottom + GAP_PX, box.top - GAP_PX - height];
  if (!obstacles.length || box.height >= MIN_BOX_TO_LABEL_RATIO * height)
    tops.push(Math.min(box.bottom, bounds.bottom) - height);
  return tops
    .map((top) => new DOMRect(left, top, width, height))
    .filter((rect) => rect.top >= bounds.top && rect.bottom <= bounds.bottom)
    .find((rect) => !obstacles.some((obstacle) => hasOverlap(rect, obstacle)));
}

/**
 * A label that does not fit shrinks to its number, or is hidden; its card has the full text.
 * In a large group, only matches get more than a number.
 */
export function layOutLabels(overlay) {
  const bounds = overlay.getBoundingClientRect();
  const labels = [...overlay.querySelectorAll(".face-label")];
  const measureLabels = (variant) => {
    for (const label of labels) label.dataset.variant = variant;
    return labels.map((label) => label.getBoundingClientRect());
  };
  const sizes = { full: measureLabels("full"), number: measureLabels("number") };
  const boxes = labels.map((label) => label.parentElement.getBoundingClientRect());
  const occupiedRects = [...boxes];
  const isMatch = (index) => labels[index].parentElement.matches(".match");
  for (const index of [...labels.keys()].sort((a, b) => isMatch(b) - isMatch(a))) {
    const [label, box] = [labels[index], boxes[index]];
    const obstacles = occupiedRects.filter((rect) => rect !== box);
    label.dataset.variant = "hidden";
    const mayBeFull = isMatch(index) || labels.length <= MAX_SMALL_GROUP_SIZE;
    for (const variant of mayBeFull ? ["full", "number"] : ["number"]) {
      const rect = findLabelRect(sizes[variant][index], box, bounds, obstacles);
      if (!rect) continue;
      label.dataset.variant = variant;
      label.style.translate = `${rect.left - box.left}px ${rect.top - box.top}px`;
      occupiedRects.push(rect);
      break;
    }
  }
}
