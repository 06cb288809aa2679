// Puts an outcome on the page: a scene with its results, bare pictures, or an error.
import { control } from "./controls.js";
import { byId, setText } from "./dom.js";
import { showReport, summarize } from "./report.js";
import { showScene } from "./stage.js";
import { showTiming } from "./timing.js";

const LINES = { name: "matches drawn", type: "integer", minimum: 0, maximum: 1024, word: "all", default: 96 };
let lines = LINES.default;
let scene;

const draw = () => showScene({ ...scene, matches: scene.matches?.slice(0, lines === "all" ? Infinity : lines) });

const hint =
  "The most alike are drawn first. A match is a pair of points that are each other's nearest, " +
  "and clearly nearer than the second nearest.";
byId("comparison").append(
  control(LINES, hint, (value) => {
    lines = value;
    draw();
  }),
);

export const showBusy = (isBusy) => byId("stage").setAttribute("aria-busy", isBusy);

/** Null takes it away. */
export function showError(error, canRetry = false) {
  byId("problem").hidden = !error;
  byId("retry").hidden = !canRetry;
  setText(byId("error"), error?.message ?? "");
}

export function showPictures(pictures, summary = "") {
  showScene({ views: pictures.map((picture) => ({ picture, pixels: picture.pixels })) });
  setText(byId("summary"), summary);
  byId("result-section").hidden = byId("timing-section").hidden = true;
}

export function showResults(shown) {
  scene = shown;
  if (!byId("retry").hidden) showError(null); // A result does not answer an error of the camera's.
  byId("result-section").hidden = byId("timing-section").hidden = false;
  byId("comparison").hidden = !scene.matches;
  setText(byId("summary"), summarize(scene));
  showReport(scene);
  showTiming(scene.views[0].result);
  draw();
}
