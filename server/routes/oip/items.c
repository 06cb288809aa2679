#include "server/routes/oip/items.h"

#include "proto/core/suggest.h"

#include <inttypes.h>

_Static_assert((int)OIP_MAX_INPUTS <= (int)ENGINE_MAX_INPUTS, "a job has room for every input");

/* A port that leaves both sides free could never take a raw tensor. */
static bool takes_raw_file(const struct model *model, const struct tensor_spec *spec) {
    const struct port *port = signature_find(&model->signature, spec->name);
    int free_axes = 0;
    for (int axis = 0; axis < spec->rank; axis++) free_axes += spec->shape[axis] < 0;
    return port && port->takes_images && (spec->rank == UNKNOWN_RANK || free_axes > 1);
}

static enum status shape_raw_input(const struct tensor_spec *spec, size_t bytes,
                                   struct tensor *layout, struct error *error) {
    int64_t *free_length = NULL;
    size_t step_bytes = datatype_size(spec->datatype);
    bool is_known = spec->rank != UNKNOWN_RANK && layout->rank + spec->rank <= TENSOR_MAX_RANK;
    for (int axis = 0; is_known && axis < spec->rank; axis++) {
        int64_t *length = &layout->shape[layout->rank++];
        *length = spec->shape[axis];
        is_known =
            *length < 0 ? !free_length : !__builtin_mul_overflow(step_bytes, *length, &step_bytes);
        if (*length < 0) free_length = length;
    }
    if (!is_known)
        return FAIL(error, ST_BAD_ARRAY,
                    "a body with no JSON does not tell the shape of %s; send the JSON too",
                    spec->name);
    if (free_length) *free_length = step_bytes ? (int64_t)(bytes / step_bytes) : 0;
    return ST_OK;
}

enum status oip_items_from_raw(const struct model *model, struct slice body,
                               struct oip_request *request, struct error *error) {
    const struct interface *interface = &model->interface;
    const struct tensor_spec *spec = interface->inputs.items;
    int tensors = tensor_specs_count_tensors(&interface->inputs);
    if (tensors != 1)
        return FAIL(error, ST_BAD_ARRAY,
                    "a body with no JSON is one input, but the model has %d; send the JSON too",
                    tensors);
    struct oip_input *input = &request->inputs[request->input_count++];
    *input = (struct oip_input){.datatype =
                                    takes_raw_file(model, spec) ? DATATYPE_BYTES : spec->datatype,
                                .layout = {.rank = interface->max_batch_size > 0, .shape = {1}},
                                .is_binary = true,
                                .values = body};
    memcpy(input->name, spec->name, sizeof input->name);
    input->layout.dtype = datatype_storage(input->datatype);
    input->is_lone_file = input->datatype == DATATYPE_BYTES;
    request->wants_binary = true;
    return input->is_lone_file ? ST_OK : shape_raw_input(spec, body.size, &input->layout, error);
}

static enum status refuse_name(const struct tensor_specs *inputs, const char *fault,
                               const char *name, struct error *error) {
    char hint[SUGGESTION_BYTES] = "";
    struct buffer names = {0};
    for (int i = 0; i < inputs->count; i++)
        buffer_printf(&names, "%s%s", i ? ", " : "", inputs->items[i].name);
    if (!tensor_specs_find(inputs, name)) suggest_name(name, buffer_text(&names), hint);
    error_set(error, ST_BAD_ARRAY, "%s '%s'%s; the model takes %s", fault, name, hint,
              buffer_text(&names));
    buffer_free(&names);
    return ST_BAD_ARRAY;
}

static enum status check_names(const struct model *model, const struct oip_request *request,
                               struct error *error) {
    const struct tensor_specs *inputs = &model->interface.inputs;
    for (int i = 0; i < request->input_count && !model->signature.takes_other_keys; i++)
        if (!tensor_specs_find(inputs, request->inputs[i].name))
            return refuse_name(inputs, "there is no input", request->inputs[i].name, error);
    for (const struct tensor_spec *spec = inputs->items; spec < inputs->items + inputs->count;
         spec++) {
        bool is_given = spec->optional || spec->is_number; /* which a parameter may give */
        for (int i = 0; i < request->input_count; i++)
            is_given |= strcmp(request->inputs[i].name, spec->name) == 0;
        if (!is_given) return refuse_name(inputs, "the request lacks the input", spec->name, error);
    }
    return request->input_count
               ? ST_OK
               : FAIL(error, ST_BAD_ARRAY, "\"inputs\" is empty; send at least one");
}

static enum status check_batch_axis(const struct tensor *layout, int most, int *count,
                                    struct error *error) {
    if (layout->rank == 0 || layout->shape[0] < 1 || layout->shape[0] > most)
        return FAIL(error, ST_WRONG_SIZE,
                    "the shape must begin with the number of items, from 1 to the model's "
                    "max_batch_size of %d",
                    most);
    if (*count && layout->shape[0] != *count)
        return FAIL(error, ST_WRONG_SIZE,
                    "the shape begins with %" PRId64
                    ", but another input's with %d; that axis counts the items, so they must agree",
                    layout->shape[0], *count);
    *count = (int)layout->shape[0];
    return ST_OK;
}

/* Without this, an image that lacks its batch axis would pass for a batch of its channels. */
static enum status check_item_axes(const struct interface *interface, const struct oip_input *input,
                                   struct error *error) {
    const struct tensor *layout = &input->layout;
    const struct tensor_spec *spec = tensor_specs_find(&interface->inputs, input->name);
    int batch_axes = interface->max_batch_size > 0;
    if (input->datatype == DATATYPE_BYTES) {
        for (int axis = batch_axes; axis < layout->rank; axis++)
            if (layout->shape[axis] != 1)
                return FAIL(error, ST_WRONG_SIZE,
                            "BYTES are one image file for each item; give them the shape %s",
                            batch_axes ? "[N] or [N, 1]" : "[1]");
        return ST_OK;
    }
    if (spec && spec->rank != UNKNOWN_RANK && layout->rank != spec->rank + batch_axes)
        return FAIL(error, ST_WRONG_SIZE,
                    "the shape has %d axes, but the model takes %d%s; see its metadata",
                    layout->rank, spec->rank + batch_axes,
                    batch_axes ? ", of which the first counts the items" : "");
    if (layout->rank - batch_axes <= ARRAY_MAX_RANK) return ST_OK;
    return FAIL(error, ST_WRONG_SIZE, "an item may have %d axes at most", ARRAY_MAX_RANK);
}

static bool is_number(const struct interface *interface, const struct oip_input *input) {
    const struct tensor_spec *spec = tensor_specs_find(&interface->inputs, input->name);
    return spec && spec->is_number && input->datatype != DATATYPE_BYTES;
}

/* Otherwise it has a row for each item. */
static bool is_for_every_item(const struct interface *interface, const struct oip_input *input) {
    return !interface->max_batch_size ||
           (is_number(interface, input) && (!input->layout.rank || input->layout.shape[0] == 1));
}

static enum status read_input(const struct interface *interface, struct oip_input *input,
                              struct allocator *allocator, int *count, struct error *error) {
    if (!is_number(interface, input)) TRY(check_item_axes(interface, input, error));
    if (!is_for_every_item(interface, input))
        TRY(check_batch_axis(&input->layout, interface->max_batch_size, count, error));
    return oip_input_read(input, allocator, error);
}

/* Where no rank is known, a vector that lacks its batch axis would be run number by number. */
static enum status check_not_vectors(const struct interface *interface,
                                     const struct oip_request *request, int count,
                                     struct error *error) {
    for (const struct oip_input *input = request->inputs;
         input < request->inputs + request->input_count; input++) {
        const struct tensor_spec *spec = tensor_specs_find(&interface->inputs, input->name);
        if (count > 1 && is_number(interface, input)) continue;
        if (count == 1 || input->layout.rank > 1 || input->datatype == DATATYPE_BYTES ||
            (spec && spec->rank != UNKNOWN_RANK))
            return ST_OK;
    }
    return FAIL(error, ST_WRONG_SIZE,
                "the first axis counts the items, so the shape [%d] would be run one number at a "
                "time; send [1, %d] for one item, or [%d, 1] for %d",
                count, count, count, count);
}

enum status oip_items_read(const struct model *model, struct oip_request *request,
                           struct allocator *allocator, int *count, struct error *error) {
    TRY(check_names(model, request, error));
    *count = model->interface.max_batch_size ? 0 : 1;
    for (struct oip_input *input = request->inputs; input < request->inputs + request->input_count;
         input++) {
        if (read_input(&model->interface, input, allocator, count, error) == ST_OK) continue;
        error_prefix(error, "in the input %s, ", input->name);
        return error->status;
    }
    if (!*count) return FAIL(error, ST_BAD_ARRAY, "\"inputs\" has only numbers; send a tensor too");
    return check_not_vectors(&model->interface, request, *count, error);
}

void oip_items_give(const struct oip_request *request, int index, struct job *job) {
    job->follows_metadata = true;
    for (const struct oip_input *input = request->inputs;
         input < request->inputs + request->input_count; input++) {
        int row = is_for_every_item(&job->model->interface, input) ? OIP_WHOLE : index;
        job->given[job->given_count++] = (struct given_input){
            input->name, oip_input_row(input, row), input->datatype == DATATYPE_BYTES};
    }
}
