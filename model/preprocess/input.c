#include "model/preprocess/input.h"

#include "proto/image/image.h"

#include <string.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

struct engine_input *input_add(struct model_input *input, const struct input_spec *spec) {
    struct engine_input *added = &input->tensors.items[input->tensors.count++];
    *added = (struct engine_input){.spec = spec};
    memcpy(added->name, spec->name, sizeof added->name);
    return added;
}

void input_free(struct model_input *input) {
    for (int i = 0; i < input->tensors.count; i++) tensor_free(&input->tensors.items[i].tensor);
}

bool input_borrows(const struct model_input *input) {
    for (int i = 0; i < input->tensors.count; i++)
        if (!input->tensors.items[i].tensor.owner) return true;
    return false;
}

int input_order(int slot, const char *name, int other_slot, const char *other_name) {
    if (slot == other_slot) return strcmp(name, other_name);
    return (unsigned)slot < (unsigned)other_slot ? -1 : 1;
}

/* The axes of its own that an array has before a picture's three: 1 as in [1, 3, H, W], or 0. */
static int leading_axes(const struct engine_input *input) {
    const struct tensor *tensor = &input->tensor;
    return tensor->rank == 4 && tensor->shape[0] == 1 && input->spec->is_bound;
}

uint64_t input_pixels(const struct model_input *input) {
    uint64_t most = 1;
    for (int i = 0; i < input->tensors.count; i++) {
        const struct engine_input *item = &input->tensors.items[i];
        uint64_t pixels = tensor_count(&item->tensor);
        if (pixels && item->tensor.rank >= 3)
            pixels /= item->tensor.shape[item->is_image ? 2 : leading_axes(item)];
        if (pixels > most) most = pixels;
    }
    return most;
}

uint64_t input_kind(const struct model_input *input) {
    uint64_t kind = 0;
    for (int i = 0; i < input->tensors.count; i++) {
        const struct engine_input *item = &input->tensors.items[i];
        kind = XXH3_64bits_withSeed(item->name, strlen(item->name), kind + item->tensor.rank);
    }
    return kind;
}

struct image_map input_plain_map(const struct model_input *input) {
    struct image_map map = {.scale_x = 1, .scale_y = 1};
    for (int i = 0; i < input->tensors.count && !map.width; i++) {
        const struct engine_input *item = &input->tensors.items[i];
        if (item->tensor.rank != 3 + leading_axes(item)) continue;
        const int64_t *sides = item->tensor.shape + leading_axes(item) +
                               !(item->is_image || item->spec->channels_last);
        if (sides[0] < 1 || sides[1] < 1 || sides[0] > INT32_MAX / sides[1]) continue;
        map.height = map.seen_height = (int)sides[0];
        map.width = map.seen_width = (int)sides[1];
    }
    return map;
}

void input_describe(const struct engine_input *input, struct buffer *out) {
    const struct tensor *tensor = &input->tensor;
    char shape[TENSOR_TEXT_BYTES];
    if (input->is_image && image_channels(tensor) != 1 && image_channels(tensor) != 3)
        buffer_printf(out, "the %dx%d image of %d bands", image_width(tensor), image_height(tensor),
                      image_channels(tensor));
    else if (input->is_image)
        buffer_printf(out, "the %dx%d %s image", image_width(tensor), image_height(tensor),
                      image_channels(tensor) == 1 ? "gray" : "RGB");
    else
        buffer_printf(out, "the array %s", tensor_describe(tensor, shape));
}

void inputs_describe(const struct engine_inputs *inputs, struct buffer *out) {
    for (int i = 0; i < inputs->count; i++) {
        if (i) buffer_append_text(out, " and ");
        input_describe(&inputs->items[i], out);
        if (inputs->count > 1) buffer_printf(out, " as %s", inputs->items[i].name);
    }
}
