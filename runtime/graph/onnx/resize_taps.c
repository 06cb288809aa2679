#include "runtime/graph/onnx/resize_taps.h"

#include <math.h>

static double source_of(const struct resize_form *form, const struct resize_axis *axis, int64_t i) {
    double from = (double)axis->from, to = (double)axis->to, at = (double)i;
    double centred = (at + 0.5) / axis->scale - 0.5;
    switch (form->grid) {
    case GRID_PYTORCH_HALF_PIXEL: return axis->to > 1 ? centred : 0;
    case GRID_ALIGN_CORNERS: return axis->to > 1 ? at * (from - 1) / (to - 1) : 0;
    case GRID_ASYMMETRIC: return at / axis->scale;
    case GRID_HALF_PIXEL_SYMMETRIC: return centred + (from - to / axis->scale) / 2;
    default: return centred;
    }
}

static double nearest_to(const struct resize_form *form, double at) {
    switch (form->rounding) {
    case ROUND_HALF_UP: return floor(at + 0.5);
    case ROUND_DOWN: return floor(at);
    case ROUND_UP: return ceil(at);
    default: return ceil(at - 0.5);
    }
}

static double weight_at(const struct resize_form *form, double distance) {
    double x = fabs(distance), a = form->cubic_a;
    if (form->filter == FILTER_LINEAR) return fmax(1 - x, 0);
    if (x <= 1) return ((a + 2) * x - (a + 3)) * x * x + 1;
    return x < 2 ? a * (((x - 5) * x + 8) * x - 4) : 0;
}

static double narrowing(const struct resize_form *form, const struct resize_axis *axis) {
    return form->antialiases ? fmin(axis->scale, 1) : 1;
}

int64_t resize_tap_count(const struct resize_form *form, const struct resize_axis *axis) {
    if (form->filter == FILTER_NEAREST) return 1;
    return 2 * (int64_t)ceil((form->filter == FILTER_LINEAR ? 1 : 2) / narrowing(form, axis));
}

void resize_taps(const struct resize_form *form, const struct resize_axis *axis, int64_t indices[],
                 double weights[]) {
    int64_t count = resize_tap_count(form, axis), reach = count / 2;
    for (int64_t i = 0; i < axis->to; i++, indices += count, weights += count) {
        double at = source_of(form, axis, i), total = 0;
        double first = count == 1 ? nearest_to(form, at) : floor(at) + 1 - (double)reach;
        for (int64_t k = 0; k < count; k++) {
            double place = first + (double)k, within = fmin(fmax(place, 0), (double)axis->from - 1);
            indices[k] = (int64_t)within;
            weights[k] = count == 1 ? 1 : weight_at(form, (place - at) * narrowing(form, axis));
            if (form->excludes_outside && place != within) weights[k] = 0;
            total += weights[k];
        }
        for (int64_t k = 0; total != 0 && k < count; k++) weights[k] /= total;
    }
}
