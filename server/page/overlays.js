// Draws results over the images. A frame is where an image lies on the canvas: {left, top, width,
// height}, with x() and y() for the edges of the image as sent, whose pixel centres are at halves,
// and that image's width and height in `sent`.
import { classLevels, rainbow } from "./colors.js";
import { newCanvas } from "./dom.js";
import { entriesOf, percent } from "./entries.js";
import { cornersOf, paintInstances, poseOf } from "./shapes.js";

const TAG_HEIGHT = 19;
const MOST_TAGS = 100;
const LONGEST_MASK = 1280;
const INK = "#0b1210";
const maskLayers = new WeakMap();

function pointOf(outputs, frame, index) {
  const { values } = outputs.get("keypoints");
  return [frame.x(values[2 * index] + 0.5), frame.y(values[2 * index + 1] + 0.5)];
}

function dot(context, [x, y], radius, color, rim = "#000a") {
  context.beginPath();
  context.arc(x, y, radius, 0, 2 * Math.PI);
  context.strokeStyle = rim;
  context.lineWidth = 1.5;
  context.stroke();
  context.fillStyle = color;
  context.fill();
}

function shortened(context, text, width) {
  const letters = [...text].slice(0, 60);
  const joined = () => (letters.join("") === text ? text : `${letters.join("")}…`);
  while (letters.length && context.measureText(joined()).width > width) letters.pop();
  return joined();
}

function tag(context, frame, { label, score, color }, x, y) {
  context.font = "600 12px system-ui, sans-serif";
  const text = `${shortened(context, label, frame.width - 90)}  ${percent(score)}`;
  const width = context.measureText(text).width + 10;
  const left = Math.max(frame.left, Math.min(x, frame.left + frame.width - width));
  const top = Math.max(frame.top, y);
  context.fillStyle = color;
  context.fillRect(left, top, width, TAG_HEIGHT);
  context.fillStyle = INK;
  context.fillText(text, left + 5, top + 14);
}

function drawKeypoints(context, frame, outputs, areMatched) {
  const scores = outputs.get("scores").values;
  const scale = Math.min(1, Math.max(0.6, frame.width / 520));
  for (let i = scores.length - 1; i >= 0; i--) {
    const point = pointOf(outputs, frame, i);
    if (areMatched) dot(context, point, scale, "#fff9", "#0002");
    else dot(context, point, scale * (1.4 + 1.8 * Math.sqrt(scores[i] / scores[0])), "#3dffc5");
  }
}

function drawBoxes(context, frame, outputs) {
  const entries = entriesOf(outputs).reverse(); // the best on top
  const placed = ([x, y]) => [frame.x(x), frame.y(y)];
  if (outputs.has("masks")) {
    if (!maskLayers.has(outputs)) maskLayers.set(outputs, paintInstances(outputs.get("masks"), entries, ...frame.sent));
    context.drawImage(maskLayers.get(outputs), frame.left, frame.top, frame.width, frame.height);
  }
  for (const { row, color } of entries) {
    const { points, limbs } = poseOf(outputs, row);
    context.beginPath();
    for (const line of [cornersOf(outputs, row), ...limbs]) {
      context.moveTo(...placed(line[0]));
      line.slice(1).forEach((point) => context.lineTo(...placed(point)));
      context.closePath();
    }
    for (const [strokeStyle, lineWidth] of [["#0006", 4.5], [color, 2.5]]) {
      Object.assign(context, { strokeStyle, lineWidth }).stroke();
    }
    points.forEach((point) => dot(context, placed(point), 3, color));
  }
  for (const entry of entries.slice(-MOST_TAGS)) {
    const [x, y] = placed(cornersOf(outputs, entry.row).reduce((top, corner) => (corner[1] < top[1] ? corner : top)));
    tag(context, frame, entry, x - 1.25, y - TAG_HEIGHT);
  }
}

function drawLegend(context, frame, entries) {
  const step = TAG_HEIGHT + 3;
  const shown = entries.slice(0, Math.max(1, Math.floor(frame.height / 2 / step)));
  shown.forEach((entry, i) => tag(context, frame, entry, frame.left + 8, frame.top + 8 + i * step));
}

function drawClasses(context, frame, outputs) {
  drawLegend(context, frame, entriesOf(outputs, MOST_TAGS));
}

/** Class 0 stays clear, and what the model did not see is shaded. */
function paintMask({ type, shape: [height, width], values }) {
  const scale = Math.min(1, LONGEST_MASK / Math.max(width, height));
  const layer = newCanvas(width * scale, height * scale);
  const image = new ImageData(layer.width, layer.height);
  const pixels = new Uint32Array(image.data.buffer);
  const packed = (...levels) => new Uint32Array(Uint8Array.from(levels).buffer)[0];
  const tints = [0];
  tints[type === "uint8" ? 0xff : 0xffff] = packed(0, 0, 0, 140);
  for (let y = 0, at = 0; y < layer.height; y++) {
    const row = Math.floor(((y + 0.5) * height) / layer.height) * width;
    for (let x = 0; x < layer.width; x++) {
      const index = values[row + Math.floor(((x + 0.5) * width) / layer.width)];
      pixels[at++] = tints[index] ??= packed(...classLevels(index), 140);
    }
  }
  layer.getContext("2d").putImageData(image, 0, 0);
  return layer;
}

function drawMask(context, frame, outputs) {
  if (!maskLayers.has(outputs)) maskLayers.set(outputs, paintMask(outputs.get("mask")));
  context.drawImage(maskLayers.get(outputs), frame.left, frame.top, frame.width, frame.height);
  drawLegend(context, frame, entriesOf(outputs).filter(({ index }) => index).sort((a, b) => b.score - a.score));
}

const DRAWERS = { keypoints: drawKeypoints, boxes: drawBoxes, classes: drawClasses, mask: drawMask };

export function drawResult(context, frame, head, outputs, areMatched) {
  context.save();
  context.beginPath();
  context.rect(frame.left, frame.top, frame.width, frame.height);
  context.clip();
  DRAWERS[head]?.(context, frame, outputs, areMatched);
  context.restore();
}

/** Colour follows a line's place in the first image, so a wrong match stands out. */
export function drawMatches(context, frames, outputs, matches) {
  const [from, to] = frames;
  const areStacked = to.top >= from.top + from.height;
  const lines = matches.map(({ i, j }) => {
    const ends = [pointOf(outputs[0], from, i), pointOf(outputs[1], to, j)];
    const [x, y] = ends[0];
    return { ends, color: rainbow(areStacked ? (x - from.left) / from.width : (y - from.top) / from.height) };
  });
  Object.assign(context, { globalAlpha: 0.8, lineWidth: 1 });
  for (const { ends, color } of lines) {
    context.beginPath();
    ends.forEach((end) => context.lineTo(...end));
    context.strokeStyle = color;
    context.stroke();
  }
  context.globalAlpha = 1;
  for (const { ends, color } of lines) ends.forEach((end) => dot(context, end, 2.5, color));
}
