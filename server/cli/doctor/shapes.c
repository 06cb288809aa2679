#include "server/cli/doctor/shapes.h"

#include "model/load/example.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#define MAX_VALUES (INT64_C(1) << 32)

/* Returns how many lengths there are, or -1. No text is a scalar's shape. */
static int read_lengths(const char *text, char separator, int64_t lengths[TENSOR_MAX_RANK]) {
    int64_t values = 1;
    int count = 0;
    while (*text) {
        if (count && *text++ != separator) return -1;
        text += strspn(text, " ");
        /* The batch takes one of a tensor's axes. */
        if (count == TENSOR_MAX_RANK - 1 || !isdigit((unsigned char)*text)) return -1;
        char *rest;
        int64_t length = strtoll(text, &rest, 10);
        if (length < 1 || length > MAX_VALUES / values) return -1;
        values *= length;
        lengths[count++] = length;
        text = rest;
    }
    return count;
}

enum status shapes_add(struct shapes *shapes, const char *text, struct error *error) {
    struct named_tensor array = {0};
    int64_t *lengths = array.tensor.shape;
    if (read_lengths(text, 'x', lengths) == 2 && lengths[0] <= MAX_IMAGE_SIDE &&
        lengths[1] <= MAX_IMAGE_SIDE) {
        shapes->image = (struct image_size){lengths[0], lengths[1]};
        return ST_OK;
    }
    const char *equals = strrchr(text, '=');
    array.tensor.rank = read_lengths(equals ? equals + 1 : text, ',', lengths);
    if (!*text || array.tensor.rank < 0 || (equals && equals - text >= TENSOR_NAME_BYTES))
        return FAIL(error, ST_BAD_SETTING,
                    "--shape must be like 256,8,8,8 or NAME=256,8,8,8 (at most %d axes and 2^32 "
                    "values), or an image's 640x480, not '%.64s'",
                    TENSOR_MAX_RANK - 1, text);
    if (shapes->count == ENGINE_MAX_INPUTS)
        return FAIL(error, ST_BAD_SETTING, "give --shape at most %d times", ENGINE_MAX_INPUTS);
    if (equals) memcpy(array.name, text, equals - text);
    shapes->arrays[shapes->count++] = array;
    return ST_OK;
}

static enum status refuse(const struct signature *signature, const char *fault, const char *name,
                          struct error *error) {
    struct buffer names = {0};
    signature_list(signature, &names);
    error_set(error, ST_BAD_SETTING,
              "%s%s; it takes %s: give one item's shape, with no batch axis, as --shape %s3,64,64",
              fault, name, buffer_text(&names), signature->count > 1 ? "NAME=" : "");
    buffer_free(&names);
    return ST_BAD_SETTING;
}

/* Makes the array's shape the example of its port in `shaped`, a copy of the signature. */
static enum status apply_array(const struct signature *signature, const struct named_tensor *array,
                               struct signature *shaped, struct error *error) {
    const struct port *own =
        *array->name ? signature_find(signature, array->name) : signature_main(signature);
    if (!own || (own == &signature->other_key && shaped->count == ENGINE_MAX_INPUTS))
        return refuse(signature, *array->name ? "there is no input " : "--shape needs a name",
                      array->name, error);
    struct engine_input wanted = {.spec = &own->spec, .tensor = array->tensor};
    wanted.tensor.dtype = own->spec.dtype;
    TRY(port_check_shape(&wanted, error));

    bool is_other = own == &signature->other_key;
    struct port *port = &shaped->ports[is_other ? shaped->count++ : own - signature->ports];
    *port = (struct port){own->spec};
    if (is_other) memcpy(port->spec.name, array->name, sizeof array->name);
    port->spec.optional = false;
    port->spec.conv_channels = 0;
    port->spec.rank = array->tensor.rank;
    for (int i = 0; i < port->spec.rank; i++) port->spec.axes[i].example = array->tensor.shape[i];
    return ST_OK;
}

static enum status check_known(const struct signature *shaped, const struct signature *signature,
                               struct error *error) {
    for (const struct port *port = shaped->ports; port < shaped->ports + shaped->count; port++) {
        if (port_is_sized(port) || (port->spec.optional && port != signature_main(shaped)))
            continue;
        bool known = port->spec.rank != UNKNOWN_RANK;
        for (int i = 0; i < port->spec.rank; i++) known = known && port->spec.axes[i].example;
        if (!known)
            return refuse(signature, "its file does not show the shape of ", port->spec.name,
                          error);
    }
    return ST_OK;
}

static enum status choose_size(const struct shapes *shapes, const struct model *model,
                               const struct signature *shaped, struct image_size *size,
                               struct error *error) {
    bool sized = signature_is_sized(shaped);
    if (shapes->image.width && !sized)
        return refuse(&model->signature, "an image's size does not fit it", "", error);
    if (!shapes->image.width && sized && !model->has_example)
        return FAIL(error, ST_BAD_SETTING,
                    "no size that it accepts is known; give one, as in --shape 640x480");
    *size = shapes->image.width            ? example_seen_size(model, shapes->image)
            : model->manifest.warmup_count ? example_seen_size(model, model->manifest.warmup[0])
                                           : model->example;
    if (size->width <= MAX_IMAGE_SIDE && size->height <= MAX_IMAGE_SIDE) return ST_OK;
    return FAIL(error, ST_BAD_SETTING, "its manifest would make that --shape too large");
}

enum status shapes_make_input(const struct shapes *shapes, const struct model *model,
                              struct allocator *allocator, struct model_input *input,
                              struct error *error) {
    const struct signature *signature = &model->signature;
    *input = (struct model_input){0};
    /* An example is made from a model's signature alone. */
    struct model *fallback = calloc(1, sizeof *fallback);
    if (!fallback) return FAIL_MEMORY(error);
    struct signature *shaped = &fallback->signature;
    *shaped = *signature;
    struct image_size size;
    enum status status = ST_OK;
    for (int i = 0; status == ST_OK && i < shapes->count; i++)
        status = apply_array(signature, &shapes->arrays[i], shaped, error);
    if (status == ST_OK) status = choose_size(shapes, model, shaped, &size, error);
    if (status == ST_OK) status = check_known(shaped, signature, error);
    if (status == ST_OK) status = example_make(fallback, size, allocator, input, error);
    for (int i = 0; i < input->tensors.count; i++)
        input->tensors.items[i].spec =
            &signature_find(signature, input->tensors.items[i].name)->spec;
    free(fallback);
    return status;
}
