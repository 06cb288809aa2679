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
    numbers_list(&signature->numbers, &names);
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

/* Its index, or -1. By position, the numbers come after the tensors. */
static int find_number(const struct signature *signature, const char *name) {
    const struct port *port = signature_find(signature, name);
    int64_t position;
    if (port && port != &signature->other_key) return -1;
    if (strncmp(name, "arr_", 4) == 0 &&
        text_to_integer(name + 4, signature->count, signature->count + signature->numbers.count - 1,
                        &position))
        return (int)position - signature->count;
    return numbers_find(&signature->numbers, name);
}

/* Lists the arrays that are left. */
static enum status bind_numbers(const struct signature *signature, struct named_tensor *given,
                                int count, struct engine_numbers *numbers,
                                struct named_tensor **rest, int *rest_count, struct error *error) {
    for (struct named_tensor *array = given; array < given + count; array++) {
        int index = signature->numbers.count ? find_number(signature, array->name) : -1;
        if (index >= 0)
            TRY(numbers_set_array(&signature->numbers, index, &array->tensor, numbers, error));
        else if (*rest_count == ENGINE_MAX_INPUTS)
            return refuse(signature, "there are too many arrays", "", error);
        else
            rest[(*rest_count)++] = array;
    }
    return ST_OK;
}

static int compare_inputs(const void *first, const void *second) {
    const struct engine_input *a = first;
    const struct engine_input *b = second;
    return input_order(a->spec->slot, a->name, b->spec->slot, b->name);
}

static enum status bind_tensors(const struct signature *signature, struct named_tensor **given,
                                int count, struct model_input *input, struct error *error) {
    bool bound[ENGINE_MAX_INPUTS] = {false};
    for (int i = 0; i < count; i++) {
        struct named_tensor *array = given[i];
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
        if (!bound[i] && (!signature->ports[i].spec.optional || !count))
            return refuse(signature, "there is no array for ", signature->ports[i].spec.name,
                          error);
    qsort(input->tensors.items, count, sizeof *input->tensors.items, compare_inputs);
    return ST_OK;
}

enum status bind_inputs(const struct signature *signature, struct named_tensor *given, int count,
                        struct model_input *input, struct error *error) {
    struct engine_numbers *numbers = &input->tensors.numbers;
    struct named_tensor *tensors[ENGINE_MAX_INPUTS];
    int tensor_count = 0;
    TRY(bind_numbers(signature, given, count, numbers, tensors, &tensor_count, error));
    TRY(bind_tensors(signature, tensors, tensor_count, input, error));
    return numbers_check_given(&signature->numbers, numbers, error);
}
