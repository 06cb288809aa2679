// Shows the images, and keeps one canvas of results lined up over them.
import { byId, element, newCanvas, styled } from "./dom.js";
import { drawMatches, drawResult } from "./overlays.js";

const overlay = byId("overlay");
let scene = { views: [] };

function frameOf(canvas, image) {
  const origin = overlay.getBoundingClientRect();
  const { left, top, width, height } = canvas.getBoundingClientRect();
  const frame = { left: left - origin.left, top: top - origin.top, width, height };
  return {
    ...frame,
    sent: [image.width, image.height],
    x: (x) => frame.left + (x * width) / image.width,
    y: (y) => frame.top + (y * height) / image.height,
  };
}

function paint() {
  const { head, views, matches } = scene;
  const { width, height } = overlay.getBoundingClientRect();
  overlay.width = Math.round(width * devicePixelRatio);
  overlay.height = Math.round(height * devicePixelRatio);
  const context = overlay.getContext("2d");
  context.scale(overlay.width / width, overlay.height / height);
  const canvases = byId("views").querySelectorAll("canvas");
  const frames = views.map(({ result }, i) => result?.image && frameOf(canvases[i], result.image));
  views.forEach(({ result, isDrawnOn }, i) => {
    if (frames[i] && !isDrawnOn) drawResult(context, frames[i], head, result.outputs, Boolean(matches));
  });
  if (matches && frames.every(Boolean)) {
    drawMatches(context, frames, views.map(({ result }) => result.outputs), matches);
  }
}

function toFigure({ picture, pixels, result }) {
  const { width, height } = pixels ?? result?.image ?? { width: 4, height: 3 };
  const size = result?.image && `${result.image.width}×${result.image.height}`;
  const facts = [size, !pixels && "no preview"].filter(Boolean).map((fact) => ` · ${fact}`);
  const canvas = pixels ?? newCanvas(1, 1);
  canvas.setAttribute("role", "img");
  canvas.setAttribute("aria-label", picture.file.name);
  const caption = element("figcaption", {}, element("bdi", {}, picture.file.name), ...facts);
  return styled(element("figure", {}, canvas, caption), "--ratio", width / height);
}

/** A scene is {head, views, matches}, and a view {picture, pixels, isDrawnOn, result}. */
export function showScene(shown) {
  scene = shown;
  byId("views").replaceChildren(...scene.views.map(toFigure));
  paint();
}

export const isShowing = (pictures) =>
  pictures.length === scene.views.length && pictures.every((picture, i) => picture === scene.views[i].picture);

const observer = new ResizeObserver(paint);
observer.observe(byId("stage"));
observer.observe(byId("views"));
