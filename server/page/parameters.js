// The chosen model's parameters, and the values that the user has given them.
import { control } from "./controls.js";
import { byId } from "./dom.js";

const HINTS = {
  max_keypoints: "The most points to keep, best first.",
  threshold: "A score must exceed this.",
  "mask threshold": "For a model with one channel of scores.",
  nms_radius: "The least spacing of points, in pixels.",
  scales: "Sizes of the image to search, which helps under zoom.",
  subpixel: "Positions between pixels.",
  top_k: "The most to keep, best first.",
  iou: "The overlap at which the weaker box goes.",
  per_class: "Only boxes of one class compete.",
  normalize: "Scale to length 1.",
  max_side: "A longer image is scaled down first.",
};

let head, listener;
let parameters = [];
let changed = {};

/** Only those that differ from the model's defaults. */
export const changedParameters = () => ({ ...changed });

function build() {
  changed = {};
  const controls = parameters.map((parameter) => {
    const { name } = parameter;
    return control(parameter, HINTS[`${head} ${name}`] ?? HINTS[name] ?? "", (value) => {
      if (value === parameter.default) delete changed[name];
      else changed[name] = value;
      listener();
    });
  });
  byId("parameters").replaceChildren(...controls);
  byId("parameter-section").hidden = !controls.length;
}

function parametersOf(model) {
  if (!model?.head) return [];
  if (model.input.width) return model.parameters; // A model of one size refuses max_side.
  const side = { name: "max_side", type: "integer", minimum: 64, maximum: 4096, word: "none" };
  return [...model.parameters, { ...side, default: model.input.max_side ?? "none" }];
}

/** Values are kept for a model that has the same parameters, so that two can be compared. */
export function offerParameters(model) {
  const offered = parametersOf(model);
  if (JSON.stringify(offered) === JSON.stringify(parameters)) return;
  head = model?.head;
  parameters = offered;
  build();
}

export function watchParameters(onChange) {
  listener = onChange;
  byId("reset").addEventListener("click", () => {
    build();
    listener();
  });
}
