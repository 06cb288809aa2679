#include "model/load/describe.h"

#include "model/repository/triton/apply.h"
#include "model/repository/triton/config.h"

/* Where any size is taken, the one that needs no resizing is the one to tell. */
static void shape_picture(const struct port *port, const struct fit *fit,
                          struct tensor_spec *input) {
    const struct input_spec *spec = &port->spec;
    int64_t *sides = input->shape + !spec->channels_last;
    int64_t *channels = input->shape + (spec->channels_last ? 2 : 0);
    input->rank = 3;
    if (*channels < 0) *channels = port->takes_images ? port->image_channels : spec->conv_channels;
    if (!port->takes_images || !fit_is_fixed(fit)) return;
    sides[0] = fit->height;
    sides[1] = fit->width;
}

static void describe_input(const struct port *port, const struct fit *fit,
                           struct tensor_spec *input) {
    const struct input_spec *spec = &port->spec;
    memcpy(input->name, spec->name, sizeof input->name);
    input->datatype = spec->half == HALF_FLOAT16    ? DATATYPE_FP16
                      : spec->half == HALF_BFLOAT16 ? DATATYPE_BF16
                                                    : (enum datatype)spec->dtype;
    input->optional = spec->optional;
    input->rank = spec->rank;
    for (int i = 0; i < TENSOR_MAX_RANK; i++) {
        const struct axis *axis = &spec->axes[i];
        bool fixed = spec->shape_checked && i < spec->rank && axis->low == axis->high;
        input->shape[i] = fixed ? axis->low : -1;
    }
    if (port_is_sized(port)) shape_picture(port, fit, input);
}

/* Triton's clients expect an axis beside the batch's. */
static void describe_number(const struct number_spec *number, struct tensor_spec *input) {
    *input = (struct tensor_spec){.datatype = (enum datatype)number->dtype,
                                  .rank = 1,
                                  .shape = {1},
                                  .optional = number->optional,
                                  .is_number = true};
    memcpy(input->name, number->name, sizeof input->name);
}

static void describe_output(const struct head *head, const struct named_tensor *example,
                            const struct tensor *contrast, struct tensor_spec *output) {
    const struct tensor *tensor = &example->tensor;
    memcpy(output->name, example->name, sizeof output->name);
    output->datatype = example->is_text ? DATATYPE_BYTES : (enum datatype)tensor->dtype;
    output->rank = example->is_text ? 1 : tensor->rank;
    for (int i = 0; i < output->rank; i++) {
        bool fixed = head->fixed_axes == FIXED_BUT_FIRST && i > 0;
        if (head->fixed_axes == FIXED_BY_MODEL && contrast && contrast->rank == tensor->rank)
            fixed = contrast->shape[i] == tensor->shape[i];
        output->shape[i] = fixed && tensor->shape[i] ? tensor->shape[i] : -1;
    }
}

enum status interface_make(struct model *model, const struct result *contrast,
                           struct error *error) {
    struct interface *interface = &model->interface;
    const struct signature *signature = &model->signature;
    const struct result *example = &model->outputs;
    interface_free(interface);
    interface->max_batch_size = INTERFACE_MAX_BATCH;
    /* A config.pbtxt is the whole of what its clients are told. */
    int numbers = triton_declares_tensors(model->triton) ? 0 : signature->numbers.count;
    TRY(tensor_specs_reserve(&interface->inputs, signature->count + numbers, error));
    for (int i = 0; i < numbers; i++)
        describe_number(&signature->numbers.items[i],
                        &interface->inputs.items[signature->count + i]);
    for (int i = 0; i < signature->count; i++)
        describe_input(&signature->ports[i], &model->manifest.fit, &interface->inputs.items[i]);
    TRY(tensor_specs_reserve(&interface->outputs, example->output_count, error));
    bool comparable = contrast->output_count == example->output_count;
    for (int i = 0; i < example->output_count; i++)
        describe_output(manifest_interface_head(&model->manifest), &example->outputs[i],
                        comparable ? &contrast->outputs[i].tensor : NULL,
                        &interface->outputs.items[i]);
    return model->triton ? triton_describe(model, error) : ST_OK;
}
