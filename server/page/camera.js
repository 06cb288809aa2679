// The camera, as a source of single frames.
import { byId, element } from "./dom.js";
import { fromVideo } from "./picture.js";

const REASONS = {
  NotAllowedError: "The browser was not allowed to use the camera. Allow it in this site's settings.",
  NotFoundError: "No camera was found.",
  NotReadableError: "The camera could not be started. Another program may be using it.",
};

const video = element("video", { muted: true, playsInline: true });
let starts = 0;

export const isCameraOn = () => byId("camera").getAttribute("aria-pressed") === "true";

const release = (stream) => stream?.getTracks().forEach((track) => track.stop());

function showState(isOn) {
  byId("camera").setAttribute("aria-pressed", isOn);
  byId("summary").setAttribute("aria-live", isOn ? "off" : "polite"); // not at every frame
}

export function stopCamera() {
  starts++;
  release(video.srcObject);
  video.srcObject = null;
  showState(false);
}

/** It stays off if stopCamera is called while the browser asks for permission. */
export async function startCamera(onLost) {
  if (!navigator.mediaDevices) {
    throw new Error(
      "Browsers give the camera only to pages on HTTPS or localhost. " +
        "Reach this server through an SSH tunnel, or through a proxy with TLS.",
    );
  }
  const start = ++starts;
  try {
    const stream = await navigator.mediaDevices.getUserMedia({ video: { facingMode: "environment", width: 640 } });
    if (start !== starts) return release(stream);
    video.srcObject = stream;
    stream.getVideoTracks()[0].addEventListener("ended", () => {
      stopCamera();
      onLost(new Error("The camera was disconnected."));
    });
    await video.play();
    if (start === starts) showState(true);
  } catch (error) {
    if (start !== starts) return;
    stopCamera();
    throw new Error(REASONS[error.name] ?? `The camera could not be started: ${error.message}`);
  }
}

/** Null if the camera stops first. A hidden tab gets no animation frames, so it sends nothing. */
export async function nextFrame() {
  await new Promise(requestAnimationFrame);
  return isCameraOn() ? fromVideo(video, "camera.jpg") : null;
}
