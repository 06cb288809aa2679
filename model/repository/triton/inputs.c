#include "model/repository/triton/inputs.h"

#include "model/preprocess/input.h"
#include "model/repository/triton/config.h"

#include <stdlib.h>

/* For an example, where a config leaves a length free. */
enum { USUAL_SIDE = 224, USUAL_LENGTH = 16 };

static const struct input_spec *find_named(const struct engine_facts *facts, const char *name) {
    for (int i = 0; i < facts->input_count; i++)
        if (strcmp(facts->inputs[i].name, name) == 0) return &facts->inputs[i];
    return NULL;
}

static bool goes_by_name(const struct engine_facts *facts, const struct triton_tensors *inputs) {
    bool all = true;
    for (int i = 0; i < inputs->count; i++)
        all = all && find_named(facts, inputs->items[i].terms.name);
    return all || facts->takes_one_dict;
}

static enum status refuse(const struct engine_facts *facts, const char *fault, const char *name,
                          struct error *error) {
    struct buffer names = {0};
    for (int i = 0; i < facts->input_count; i++)
        buffer_printf(&names, "%s%s", i ? ", " : "", facts->inputs[i].name);
    error_set(error, ST_BAD_MODEL,
              "its config.pbtxt %s %s; the model takes %.400s: declare one input for each", fault,
              name, buffer_text(&names));
    buffer_free(&names);
    return ST_BAD_MODEL;
}

static bool has_colors(int64_t length) {
    return length == 1 || length == 3;
}

static bool is_channels_last(const struct triton_tensor *input) {
    const struct dims *dims = &input->terms.outer;
    if (input->format != FORMAT_NONE) return input->format == FORMAT_NHWC;
    return (dims->rank == 3 || dims->rank == 4) && has_colors(dims->lengths[dims->rank - 1]) &&
           !has_colors(dims->lengths[dims->rank - 3]);
}

/* A trace's own length is the likeliest to work, but a picture of that size may be slow. */
static int64_t choose_length(const struct input_spec *own, const struct triton_tensor *input,
                             bool is_unbatched, int axis) {
    const struct dims *dims = &input->terms.outer;
    int channel_axis = is_channels_last(input) ? dims->rank - 1 : dims->rank - 3;
    bool is_picture = (dims->rank == 3 || dims->rank == 4) &&
                      (own->conv_channels || has_colors(dims->lengths[channel_axis]));
    if (axis == 0 && (dims->rank == 4 || (is_unbatched && !is_picture && dims->rank > 1))) return 1;
    int traced_axis = axis + own->rank - dims->rank;
    bool is_traced = !input->terms.is_reshaped && own->rank != UNKNOWN_RANK && traced_axis >= 0 &&
                     own->axes[traced_axis].example;
    if (is_traced && (!is_picture || own->shape_checked)) return own->axes[traced_axis].example;
    if (!is_picture) return USUAL_LENGTH;
    return axis == channel_axis ? own->conv_channels : USUAL_SIDE;
}

static struct input_spec declare(const struct input_spec *own, const struct triton_tensor *input,
                                 bool is_unbatched) {
    const struct dims *dims = &input->terms.outer;
    struct input_spec spec = {.slot = own->slot,
                              .optional = input->optional && own->optional,
                              .dtype = input->terms.dtype,
                              .dtype_known = true,
                              .half = input->datatype == DATATYPE_FP16   ? HALF_FLOAT16
                                      : input->datatype == DATATYPE_BF16 ? HALF_BFLOAT16
                                                                         : HALF_NONE,
                              .channels_last = is_channels_last(input),
                              .rank = dims->rank,
                              .shape_checked = true,
                              .is_bound = true,
                              .index_limit = own->index_limit};
    memcpy(spec.name, input->terms.name, sizeof spec.name);
    for (int i = 0; i < dims->rank; i++) {
        int64_t length = dims->lengths[i];
        spec.axes[i] =
            length > 0 ? (struct axis){length, length, length}
                       : (struct axis){choose_length(own, input, is_unbatched, i), 0, ANY_LENGTH};
    }
    return spec;
}

static void note_surprises(struct model *model, const struct input_spec *own,
                           const struct triton_tensor *input) {
    const char *name = input->terms.name;
    const struct input_spec *namesake = find_named(&model->facts, name);
    if (namesake && namesake != own)
        model_note(model,
                   "beware: the input %s goes to the argument %s, as in Triton, since not every "
                   "name in config.pbtxt is an argument's",
                   name, own->name);
    if (input->optional && !own->optional)
        model_note(model,
                   "the input %s is required, whatever config.pbtxt says, since %s has no default",
                   name, own->name);
    bool is_free = false;
    for (int i = 0; i < input->terms.outer.rank; i++)
        is_free =
            is_free || (i >= input->terms.outer.rank - 2 && input->terms.outer.lengths[i] < 0);
    if (own->size_traced_in && is_free)
        model_note(model,
                   "beware: config.pbtxt lets %s have any size, but one size seems to be traced in",
                   name);
}

static int compare_specs(const void *first, const void *second) {
    const struct input_spec *a = first;
    const struct input_spec *b = second;
    return input_order(a->slot, a->name, b->slot, b->name);
}

enum status triton_bind_inputs(struct model *model, struct error *error) {
    struct engine_facts *facts = &model->facts;
    const struct triton_tensors *inputs = &model->triton->inputs;
    struct input_spec specs[ENGINE_MAX_INPUTS];
    bool is_bound[ENGINE_MAX_INPUTS] = {false};
    bool by_name = goes_by_name(facts, inputs);
    for (int i = 0; i < inputs->count; i++) {
        const struct triton_tensor *input = &inputs->items[i];
        const char *name = input->terms.name;
        if (!by_name && input->terms.position >= facts->input_count)
            return refuse(facts, "has no argument for the input", name, error);
        const struct input_spec *own =
            by_name ? find_named(facts, name) : &facts->inputs[input->terms.position];
        if (own && is_bound[own->slot])
            return refuse(facts, "has two inputs for", own->name, error);
        if (own) is_bound[own->slot] = true;
        if (!own) own = &facts->other_key;
        specs[i] = declare(own, input, model->triton->io_binding.is_unbatched);
        note_surprises(model, own, input);
    }
    for (int slot = 0; slot < facts->input_count; slot++)
        if (!is_bound[slot] && !facts->inputs[slot].optional)
            return refuse(facts, "has no input for", facts->inputs[slot].name, error);
    qsort(specs, inputs->count, sizeof *specs, compare_specs);
    memcpy(facts->inputs, specs, inputs->count * sizeof *specs);
    facts->input_count = inputs->count;
    facts->takes_other_keys = false;
    return ST_OK;
}
