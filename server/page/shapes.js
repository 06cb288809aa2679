// What the boxes head may know of an object beside its upright box.
import { classLevels } from "./colors.js";
import { newCanvas } from "./dom.js";
import { readText } from "./safetensors.js";

const LONGEST_LAYER = 1280;
const VISIBLE_SCORE = 0.5;
// Between COCO's 17 keypoints.
const LIMBS = [
  [0, 1], [0, 2], [1, 3], [2, 4], [5, 6], [5, 7], [6, 8], [7, 9],
  [8, 10], [5, 11], [6, 12], [11, 12], [11, 13], [12, 14], [13, 15], [14, 16],
];

/** The [start, end] of each run of ones in COCO's compressed run lengths, at x * height + y. */
function* runsOf(text) {
  const lengths = [];
  for (let at = 0, end = 0; at < text.length; ) {
    let [value, weight, digit] = [0, 1, 32];
    for (; digit & 32; weight *= 32) value += ((digit = text.charCodeAt(at++) - 48) & 31) * weight;
    if (digit & 16) value -= weight;
    lengths.push(lengths.length > 2 ? value + lengths.at(-2) : value);
    end += lengths.at(-1);
    if (lengths.length % 2 === 0) yield [end - lengths.at(-1), end];
  }
}

/** Later entries lie on top. */
export function paintInstances(masks, entries, width, height) {
  const scale = Math.min(1, LONGEST_LAYER / Math.max(width, height));
  const layer = newCanvas(width * scale, height * scale);
  const image = new ImageData(layer.width, layer.height);
  const pixels = new Uint32Array(image.data.buffer);
  const [across, down] = [layer.width / width, layer.height / height];
  for (const { row, index } of entries) {
    const [tint] = new Uint32Array(Uint8Array.of(...classLevels(index), 120).buffer);
    for (const [start, end] of runsOf(readText(masks, row))) {
      for (let x = Math.floor(start / height); x * height < end; x++) {
        const bottom = Math.round(Math.min(height, end - x * height) * down);
        for (let y = Math.round(Math.max(0, start - x * height) * down); y < bottom; y++) {
          pixels[y * layer.width + Math.floor(x * across)] = tint;
        }
      }
    }
  }
  layer.getContext("2d").putImageData(image, 0, 0);
  return layer;
}

/** A box's four corners, in the image as sent. */
export function cornersOf(outputs, row) {
  if (!outputs.has("oriented_boxes")) {
    const [x0, y0, x1, y1] = outputs.get("boxes").values.subarray(4 * row, 4 * row + 4);
    return [[x0, y0], [x1, y0], [x1, y1], [x0, y1]];
  }
  const [x, y, width, height, angle] = outputs.get("oriented_boxes").values.subarray(5 * row, 5 * row + 5);
  const [cosine, sine] = [Math.cos(angle) / 2, Math.sin(angle) / 2];
  return [[-width, -height], [width, -height], [width, height], [-width, height]].map(([along, across]) => [
    x + along * cosine - across * sine,
    y + along * sine + across * cosine,
  ]);
}

/** A box's visible keypoints, and the limbs between them as pairs of points. */
export function poseOf(outputs, row) {
  if (!outputs.has("keypoints")) return { points: [], limbs: [] };
  const { values, shape: [, count] } = outputs.get("keypoints");
  const scores = outputs.get("keypoint_scores")?.values;
  const all = Array.from({ length: count }, (_, i) => row * count + i).map(
    (at) => (!scores || scores[at] > VISIBLE_SCORE) && [values[2 * at], values[2 * at + 1]],
  );
  const limbs = count === 17 ? LIMBS.map((ends) => ends.map((end) => all[end])) : [];
  return { points: all.filter(Boolean), limbs: limbs.filter((ends) => ends.every(Boolean)) };
}
