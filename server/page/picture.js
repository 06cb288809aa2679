// A picture is {file, pixels, isUpright, isMade}: what is sent; a canvas of it, if the browser can
// read it; whether that is sure to be turned upright; and whether the file came from the page.
import { inferDrawing } from "./api.js";
import { newCanvas } from "./dom.js";

const LONGEST_SHOWN = 2048; // the daemon still gets the whole file
const HEADS_THAT_CAN_DRAW_NOTHING = ["keypoints", "boxes"];

function toCanvas(source, width, height) {
  const scale = Math.min(1, LONGEST_SHOWN / Math.max(width, height));
  const canvas = newCanvas(width * scale, height * scale);
  const context = canvas.getContext("2d");
  context.imageSmoothingQuality = "high";
  context.drawImage(source, 0, 0, canvas.width, canvas.height);
  return canvas;
}

async function decode(blob) {
  const bitmap = await createImageBitmap(blob).catch(() => null);
  const canvas = bitmap && toCanvas(bitmap, bitmap.width, bitmap.height);
  bitmap?.close();
  return canvas;
}

export async function fromFile(file, isMade = false) {
  const [first, second] = new Uint8Array(await file.slice(0, 2).arrayBuffer());
  const isJpeg = first === 0xff && second === 0xd8; // the one format whose EXIF all browsers obey
  const start = await file.slice(0, 256 * 1024).text();
  const hasXmpTurn = /tiff:Orientation(="|>)[2-8]/.test(start); // which they ignore
  return { file, isMade, pixels: await decode(file), isUpright: isJpeg && !hasXmpTurn };
}

export async function fromSample(url) {
  const response = await fetch(url).catch(() => null);
  if (!response?.ok) throw new Error("The sample could not be fetched from the server.");
  return fromFile(new File([await response.blob()], url.split("/").pop()), true);
}

async function fromCanvas(pixels, name) {
  const blob = await new Promise((resolve) => pixels.toBlob(resolve, "image/jpeg", 0.92));
  return { file: new File([blob], name), isMade: true, pixels, isUpright: true };
}

export const fromVideo = (video, name) => fromCanvas(toCanvas(video, video.videoWidth, video.videoHeight), name);

/** As if from a step closer, with the camera tilted. */
export function turnedCopy({ pixels }) {
  if (!pixels) throw new Error("The browser cannot read the first image, so choose a second one.");
  const canvas = newCanvas(pixels.width, pixels.height);
  const context = canvas.getContext("2d");
  context.fillRect(0, 0, canvas.width, canvas.height);
  context.translate(canvas.width / 2, canvas.height / 2);
  context.rotate(0.17);
  context.scale(1.25, 1.25);
  context.drawImage(pixels, -canvas.width / 2, -canvas.height / 2);
  return fromCanvas(canvas, "turned.jpg");
}

function showsAsTheDaemonSees({ pixels, isUpright }, { width, height, orientation }) {
  if (!pixels || (orientation !== 1 && !isUpright)) return false;
  return Math.abs(pixels.width * height - pixels.height * width) <= width + height;
}

/**
 * What to show under a result: {pixels, isDrawnOn}. Where the browser fails, as with HEIC and TIFF,
 * it is the daemon's drawing, with nothing on it if the head has a threshold that no score passes.
 */
export async function backdropOf(picture, result, head, query, signal) {
  const canBeDrawn = result.image && head && head !== "raw";
  if (!canBeDrawn || showsAsTheDaemonSees(picture, result.image)) return { pixels: picture.pixels };
  const isDrawnOn = !HEADS_THAT_CAN_DRAW_NOTHING.includes(head);
  const drawing = inferDrawing(picture.file, isDrawnOn ? query : { ...query, threshold: 1 }, signal);
  const pixels = await drawing.then(decode, () => null); // The result is good without a preview.
  signal.throwIfAborted();
  if (pixels && !isDrawnOn) Object.assign(picture, { pixels, isUpright: true });
  return { pixels, isDrawnOn: isDrawnOn && Boolean(pixels) };
}
