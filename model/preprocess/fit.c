/* Each rounding is that of the library which models of that kind are trained with. nearbyint takes
 * halves to even, as Python's round does. */
#include "model/preprocess/fit.h"

#include <math.h>
#include <stdbool.h>
#include <stddef.h>

const char *const decode_names[] = {[DECODE_FULL] = "full", [DECODE_REDUCED] = "reduced", NULL};

static int64_t at_least_one(double length) {
    return (int64_t)fmax(1, length);
}

static struct image_size scale_by(struct image_size size, int64_t numerator, int64_t denominator) {
    return (struct image_size){
        at_least_one(nearbyint((double)(size.width * numerator) / (double)denominator)),
        at_least_one(nearbyint((double)(size.height * numerator) / (double)denominator))};
}

/* torchvision's Resize, with the cap that transformers puts on DETR's input. */
static struct image_size scale_short_side(struct image_size sent, int64_t wanted, int64_t cap) {
    double shorter = (double)(sent.width < sent.height ? sent.width : sent.height);
    double longer = (double)(sent.width < sent.height ? sent.height : sent.width);
    double exact = (double)wanted;
    if (cap && longer / shorter * exact > (double)cap) exact = (double)cap * shorter / longer;
    int64_t short_side = at_least_one(nearbyint(exact));
    if (short_side == (int64_t)shorter && (!cap || longer <= (double)cap)) return sent;
    int64_t long_side = at_least_one(exact * longer / shorter);
    return sent.width < sent.height ? (struct image_size){short_side, long_side}
                                    : (struct image_size){long_side, short_side};
}

struct image_size fit_scale(const struct fit *fit, struct image_size sent) {
    if (fit->resize == RESIZE_STRETCH) return (struct image_size){fit->width, fit->height};
    if (fit->short_side) return scale_short_side(sent, fit->short_side, fit->max_side);
    if (fit->resize == RESIZE_NONE) {
        int64_t longest = sent.width > sent.height ? sent.width : sent.height;
        return fit->max_side && longest > fit->max_side ? scale_by(sent, fit->max_side, longest)
                                                        : sent;
    }
    bool wider = sent.width * fit->height > sent.height * fit->width;
    return wider == (fit->resize == RESIZE_LETTERBOX) ? scale_by(sent, fit->width, sent.width)
                                                      : scale_by(sent, fit->height, sent.height);
}

int fit_divisor(const struct fit *fit, struct image_size sent) {
    struct image_size scaled = fit_scale(fit, sent);
    int divisor = 8;
    while (divisor > 1 &&
           (sent.width / divisor < scaled.width || sent.height / divisor < scaled.height))
        divisor /= 2;
    return divisor;
}

static int centre(const struct fit *fit, int64_t scaled, int64_t seen) {
    if (scaled <= seen) return (int)((seen - scaled) / 2);
    double cut = (double)(scaled - seen) / 2;
    return -(int)(fit->crop_rounding == CROP_DOWN ? floor(cut) : nearbyint(cut));
}

static int round_up(int64_t length, int64_t multiple) {
    return (int)(multiple ? (length + multiple - 1) / multiple * multiple : length);
}

struct image_map fit_place(const struct fit *fit, struct image_size sent,
                           struct image_size scaled) {
    struct image_map map = {.width = (int)sent.width,
                            .height = (int)sent.height,
                            .scale_x = (double)sent.width / (double)scaled.width,
                            .scale_y = (double)sent.height / (double)scaled.height};
    if (fit->resize == RESIZE_NONE) {
        map.seen_width = round_up(scaled.width, fit->multiple_of);
        map.seen_height = round_up(scaled.height, fit->multiple_of);
        return map;
    }
    /* Where the model takes any multiple, a letterbox needs no more. */
    map.seen_width = fit->multiple_of ? round_up(scaled.width, fit->multiple_of) : (int)fit->width;
    map.seen_height =
        fit->multiple_of ? round_up(scaled.height, fit->multiple_of) : (int)fit->height;
    map.left = centre(fit, scaled.width, map.seen_width);
    map.top = centre(fit, scaled.height, map.seen_height);
    return map;
}
