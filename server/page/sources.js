// Where the one or two pictures come from: samples, files, drops, pastes, a clip and the camera.
import { isCameraOn, nextFrame, startCamera, stopCamera } from "./camera.js";
import { closeClip, hasClip, isClip, isClipPlaying, nextClipFrame, openClip, watchClip } from "./clip.js";
import { byId } from "./dom.js";
import { fromFile, fromSample, turnedCopy } from "./picture.js";

let first, second, onChange, onError;
let secondIsCopy = false;
let turn = Promise.resolve();

export const isLive = () => isCameraOn() || isClipPlaying();
export const givesFrames = () => isCameraOn() || hasClip();

/** With the camera on or a clip open, the first is a new frame. */
export async function takePictures() {
  if (givesFrames()) {
    const before = first;
    const frame = await (isCameraOn() ? nextFrame() : nextClipFrame());
    if (frame && givesFrames() && first === before) first = frame;
  }
  return [first, second].filter(Boolean);
}

/** In turn, so that a file that is slow to decode cannot replace a later choice. */
function change(action) {
  turn = turn.then(action).then(() => {
    byId("second-remove").hidden = !second;
    onChange();
  }, onError);
}

async function setFirst(picture) {
  stopCamera();
  closeClip();
  const copy = secondIsCopy && picture.pixels ? await turnedCopy(picture) : null;
  first = picture;
  if (secondIsCopy) setSecond(copy, Boolean(copy));
}

function setSecond(picture, isCopy = false) {
  second = picture;
  secondIsCopy = isCopy;
}

function takeFiles([...files], forSecond = false) {
  if (!files.length) return;
  change(async () => {
    if (files.length > 2) throw new Error(`The page takes one image or two, not ${files.length}.`);
    if (files.length === 1 && isClip(files[0])) {
      stopCamera();
      return openClip(files[0]);
    }
    const pictures = await Promise.all(files.map((file) => fromFile(file))).catch(() => {
      throw new Error("The browser could not open that. Choose a file, not a folder.");
    });
    if (pictures.length === 2 || forSecond) setSecond(pictures.pop());
    if (pictures.length) await setFirst(pictures[0]);
  });
}

function watchChooser(button, input, forSecond) {
  button.addEventListener("click", () => input.click());
  input.addEventListener("change", () => {
    takeFiles(input.files, forSecond);
    input.value = ""; // so that the same file can be chosen again
  });
}

function watchDrops() {
  const highlight = (isOver) => document.body.classList.toggle("dropping", isOver);
  const hasFiles = (event) => event.dataTransfer.types.includes("Files");
  window.addEventListener("dragleave", () => highlight(false));
  window.addEventListener("dragover", (event) => {
    if (!hasFiles(event)) return;
    event.preventDefault();
    highlight(true);
  });
  window.addEventListener("drop", (event) => {
    if (!hasFiles(event)) return;
    event.preventDefault();
    highlight(false);
    takeFiles(event.dataTransfer.files, Boolean(event.target.closest?.("figure + figure")));
  });
  window.addEventListener("paste", (event) => takeFiles(event.clipboardData.files));
}

export function watchSources(changed, failed, onNewFrame) {
  [onChange, onError] = [changed, failed];
  const samples = [...byId("samples").children];
  for (const button of samples) {
    button.addEventListener("click", () => change(async () => setFirst(await fromSample(button.firstChild.src))));
  }
  watchChooser(byId("choose"), byId("files"), false);
  watchChooser(byId("second-choose"), byId("second-file"), true);
  watchDrops();
  watchClip(onNewFrame, failed);
  byId("camera").addEventListener("click", () => {
    closeClip();
    if (isCameraOn()) change(stopCamera);
    else startCamera(onError).then(onChange, onError);
  });
  byId("second-copy").addEventListener("click", () => change(async () => setSecond(await turnedCopy(first), true)));
  byId("second-remove").addEventListener("click", () => {
    byId("second-copy").focus();
    change(() => setSecond(null));
  });
  samples[0].click();
}
