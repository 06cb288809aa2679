// Requests to the daemon. Its address comes from this file's, so a proxy may add a prefix.
import { readTensors } from "./safetensors.js";
import { authorization } from "./token.js";

export const BASE_URL = new URL("..", import.meta.url).href.replace(/\/$/, "");

const LISTING_PATIENCE_MS = 30_000;

class ApiError extends Error {
  /** The status is 0 if nothing answered, or the request was given up. */
  constructor(message, status) {
    super(message[0].toUpperCase() + message.slice(1) + (message.endsWith(".") ? "" : "."));
    this.status = status;
  }
}

async function send(url, options, read) {
  try {
    const response = await fetch(url, { ...options, headers: authorization(), cache: "no-store" });
    if (response.ok) return await read(response);
    const body = await response.json().catch(() => null); // A proxy's error is not JSON.
    throw new ApiError(body?.error || `the server answered with status ${response.status}`, response.status);
  } catch (error) {
    if (error instanceof ApiError) throw error;
    throw new ApiError("the server cannot be reached; check that it is running", 0);
  }
}

export function listModels() {
  const signal = AbortSignal.timeout(LISTING_PATIENCE_MS);
  return send(`${BASE_URL}/models`, { signal }, (response) => response.json());
}

export function routeUrl(route, query) {
  const pairs = Object.entries(query).map(([name, value]) => `${name}=${encodeURIComponent(value)}`);
  return `${BASE_URL}/${route}?${pairs.join("&")}`;
}

function readTiming(header) {
  const entries = [...(header ?? "").matchAll(/([\w-]+);dur=([\d.]+)/g)];
  return entries.map(([, name, milliseconds]) => ({ name, milliseconds: Number(milliseconds) }));
}

/** The fields of the daemon's reply, with `outputs` as a Map, its `body`, `stages` and `roundTripMs`. */
export function infer(file, query, signal) {
  const began = performance.now();
  const url = routeUrl("infer", { ...query, format: "safetensors" });
  return send(url, { method: "POST", body: file, signal }, async (response) => {
    const fields = response.headers.get("Saccade-Result");
    if (!fields) {
      response.body.cancel();
      throw new ApiError("this file holds several, and the page takes one image at a time", response.status);
    }
    const body = await response.arrayBuffer();
    const outputs = readTensors(body);
    const stages = readTiming(response.headers.get("Server-Timing"));
    return { ...JSON.parse(fields), outputs, body, stages, roundTripMs: performance.now() - began };
  });
}

/** [{i, j, score}], best first, for two results. Their features are sent, so no model runs again. */
export function match(results, query, signal) {
  const form = new FormData();
  for (const { body } of results) form.append("features", new Blob([body]));
  const url = routeUrl("match", { ...query, outputs: "matches,scores", format: "safetensors" });
  return send(url, { method: "POST", body: form, signal }, async (response) => {
    const outputs = readTensors(await response.arrayBuffer());
    const indices = Array.from(outputs.get("matches").values, Number);
    const toMatch = (score, n) => ({ i: indices[2 * n], j: indices[2 * n + 1], score });
    return Array.from(outputs.get("scores").values, toMatch).sort((a, b) => b.score - a.score);
  });
}

/** The daemon's own drawing of a result, as a PNG. */
export function inferDrawing(file, query, signal) {
  const url = routeUrl("infer", { ...query, format: "png" });
  return send(url, { method: "POST", body: file, signal }, (response) => response.blob());
}
