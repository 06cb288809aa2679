// A dropped clip, as a source of single frames. The browser plays it, and each frame that is shown
// is the one that was sent, so a slow model skips frames and never draws on the wrong one.
import { byId, element, setText } from "./dom.js";
import { fromVideo } from "./picture.js";

const video = element("video", { muted: true, playsInline: true, loop: true });
let name = null;
let sentTime; // of the last frame, so that one is not sent twice

export const isClip = (file) => /^video\//.test(file.type) || /\.(mp4|m4v|mov|mkv|webm|avi|m?2?ts)$/i.test(file.name);
export const hasClip = () => name !== null;
export const isClipPlaying = () => hasClip() && !video.paused;

function showState() {
  byId("clip").hidden = !hasClip();
  setText(byId("clip-play"), video.paused ? "Play" : "Pause");
  byId("summary").setAttribute("aria-live", isClipPlaying() ? "off" : "polite"); // not at every frame
}

export function closeClip() {
  if (!hasClip()) return;
  name = null;
  URL.revokeObjectURL(video.src);
  video.removeAttribute("src");
  video.load();
  showState();
}

export async function openClip(file) {
  closeClip();
  [name, sentTime] = [file.name, null];
  video.src = URL.createObjectURL(file);
  const plays = await video.play().then(() => video.videoWidth > 0, () => false);
  if (plays) return showState();
  closeClip();
  throw new Error("This browser cannot play that clip. Drop an MP4 or a WebM, or send this one to /infer with curl -T.");
}

/** Null if the last one is still the one to show. */
export async function nextClipFrame() {
  await new Promise(requestAnimationFrame);
  if (!hasClip() || video.readyState < video.HAVE_CURRENT_DATA || video.currentTime === sentTime) return null;
  sentTime = video.currentTime;
  const text = `${sentTime.toFixed(2)} s`;
  if (Number.isFinite(video.duration)) byId("clip-time").max = video.duration;
  byId("clip-time").value = sentTime;
  byId("clip-time").setAttribute("aria-valuetext", text);
  return fromVideo(video, `${name.replace(/\.[^.]*$/, "")}-${sentTime.toFixed(2)}.jpg`);
}

export function watchClip(onChange, onError) {
  byId("clip-play").addEventListener("click", () => (video.paused ? video.play().catch(() => {}) : video.pause()));
  byId("clip-time").addEventListener("input", ({ target }) => {
    video.pause();
    video.currentTime = target.valueAsNumber;
  });
  for (const event of ["play", "pause", "seeked"]) {
    video.addEventListener(event, () => {
      showState();
      if (hasClip()) onChange();
    });
  }
  video.addEventListener("error", () => {
    if (sentTime === null) return; // openClip tells of it
    closeClip();
    onError(new Error("The clip is damaged from here on."));
  });
}
