// Runs the chosen model on the chosen pictures whenever either changes. One run is under way at a
// time, so a reply can never replace a newer one.
import { infer, match } from "./api.js";
import { showCode } from "./code.js";
import { showBusy, showError, showPictures, showResults } from "./display.js";
import { byId } from "./dom.js";
import { chosenModel, modelQuery, refreshModels, watchModels } from "./models.js";
import { changedParameters, offerParameters, watchParameters } from "./parameters.js";
import { backdropOf } from "./picture.js";
import { givesFrames, isLive, takePictures, watchSources } from "./sources.js";
import { isShowing } from "./stage.js";
import { onToken } from "./token.js";

// Under one key for all, each tab's frames would replace another's.
const CAMERA_KEY = `page-${Math.random().toString(36).slice(2)}`;

const lastViews = new WeakMap(); // so that a picture is not sent again when only the other changes
let running = null; // the AbortController of the run that is under way
let isStale = false;
let shownModel;

async function viewOf(picture, model, query, extras, signal) {
  const key = JSON.stringify([model.digest, query]);
  if (lastViews.get(picture)?.key === key) return lastViews.get(picture);
  const result = await infer(picture.file, { ...query, ...extras }, signal);
  // The model was loaded or replaced for this request. Once it is listed, this run starts again.
  if (result.digest !== model.digest) await refreshModels();
  signal.throwIfAborted();
  const view = { key, picture, result, ...(await backdropOf(picture, result, model.head, query, signal)) };
  lastViews.set(picture, view);
  return view;
}

async function run(pictures, model, signal) {
  const query = { ...modelQuery(model), ...changedParameters() };
  const extras = isLive() ? { latest: CAMERA_KEY } : {};
  const isPair = model.head === "keypoints" && pictures.length === 2;
  showCode(isPair ? pictures : [pictures[0]], isPair ? query : { ...query, ...extras });
  const views = [];
  for (const picture of pictures) {
    views.push(await viewOf(picture, model, query, views.length ? {} : extras, signal));
  }
  const scene = { head: model.head ?? "raw", views };
  if (isPair) scene.matches = await match(views.map(({ result }) => result), modelQuery(model), signal);
  signal.throwIfAborted();
  showResults(scene);
}

/** False if it failed, or had nothing to do. */
async function attempt(signal) {
  const pictures = await takePictures();
  const model = chosenModel();
  if (!model || !pictures.length) {
    showPictures(pictures);
    return false;
  }
  if (model.name !== shownModel || !(givesFrames() || isShowing(pictures))) {
    showPictures(pictures, model.head ? "Running…" : "Loading the model…");
  }
  shownModel = model.name;
  try {
    await run(pictures, model, signal);
    return true;
  } catch (error) {
    if (signal.aborted) return true;
    showPictures(pictures);
    // If the daemon is gone or wants a token, the list of models says so, and waits for it.
    showError((await refreshModels()) && !signal.aborted ? error : null, true);
    return false;
  }
}

/** Lets a run finish first, so that results keep coming while a slider moves. */
async function update() {
  isStale = true;
  if (running) return;
  showBusy(true);
  try {
    for (let goesOn = false; isStale || goesOn; ) {
      isStale = false;
      running = new AbortController();
      goesOn = (await attempt(running.signal)) && isLive();
      showBusy(!goesOn);
    }
  } finally {
    running = null;
    showBusy(false);
  }
}

function restart() {
  running?.abort();
  showError(null);
  update();
}

byId("unstarted").remove();
byId("retry").addEventListener("click", () => {
  byId("choose").focus(); // since this button goes
  restart();
});
onToken(refreshModels);
watchParameters(update);
watchSources(restart, showError, update);
watchModels(() => {
  offerParameters(chosenModel());
  restart();
});
