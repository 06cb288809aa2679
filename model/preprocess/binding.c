#include "model/preprocess/binding.h"

#include "proto/core/suggest.h"
#include "proto/core/text.h"

#include <stdlib.h>
#include <string.h>

static enum status refuse(const struct signature *signature, const char *fault, const char *name,
                          struct error *error) {
    char hint[SUGGESTION_BYTES] = "";
    struct buffer names = {0};
    signature_list(signature, &names);
    if (*name && !signature_find(signature, name)) suggest_name(name, buffer_text(&names), hint);
    error_set(error, ST_BAD_ARRAY,
              "%s%s%s; the model takes %s: send an .npz or safetensors file with those names",
              fault, name, hint, buffer_text(&names));
    buffer_free(&names);
    return ST_BAD_ARRAY;
}

static const struct port *find_port(const struct signature *signature, const char *name,
                                    int count) {
    const struct port *port = *name ? signature_find(signature, name) : NULL;
    if (port && port != &signature->other_key) return port;
    int64_t position;
    if (strncmp(name, "arr_", 4) == 0 &&
        text_to_integer(name + 4, 0, signature->count - 1, &position))
        return &signature->ports[position];
    return !port && count == 1 ? signature_main(signature) : port;
}

static int compare_inputs(const void *first, const void *second) {
    const struct engine_input *a = first;
    const struct engine_input *b = second;
    return input_order(a->spec->slot, a->name, b->spec->slot, b->name);
}

enum status bind_inputs(const struct signature *signature, struct named_tensor *given, int count,
                        struct model_input *input, struct error *error) {
    bool bound[ENGINE_MAX_INPUTS] = {false};
    if (count > ENGINE_MAX_INPUTS) return refuse(signature, "there are too many arrays", "", error);
    for (struct named_tensor *array = given; array < given + count; array++) {
        const struct port *port = find_port(signature, array->name, count);
        if (!port)
            return refuse(signature, *array->name ? "there is no input " : "one input is too few",
                          array->name, error);
        bool is_other = port == &signature->other_key;
        if (!is_other && bound[port - signature->ports])
            return refuse(signature, "there are two arrays for ", port->spec.name, error);
        struct engine_input *added = input_add(input, &port->spec);
        if (is_other)
            memcpy(added->name, array->name, sizeof added->name);
        else
            bound[port - signature->ports] = true;
        added->tensor = array->tensor;
        array->tensor = (struct tensor){0};
    }
    for (int i = 0; i < signature->count; i++)
        if (!bound[i] && !signature->ports[i].spec.optional)
            return refuse(signature, "there is no array for ", signature->ports[i].spec.name,
                          error);
    qsort(input->tensors.items, count, sizeof *input->tensors.items, compare_inputs);
    return ST_OK;
}
