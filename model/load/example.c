#include "model/load/example.h"

#include "model/execute/failure.h"
#include "model/load/dummy.h"
#include "proto/image/image.h"

#include <math.h>

/* The plain graph is slow and large at a camera's size, so a small example is tried first, then
 * the model's own and the manifest's sizes, then those that fixed-size models are usually for. */
static const struct image_size preferred_size = {224, 224};
static const int usual_sides[] = {256, 128, 64, 32, 28};
enum { MAX_SIZES = 2 + MANIFEST_MAX_WARMUP + LENGTH(usual_sides) };

static bool has_example(const struct port *port) {
    if (port_is_sized(port)) return true;
    for (int i = 0; i < port->spec.rank; i++)
        if (!port->spec.axes[i].example) return false;
    return port->spec.rank != UNKNOWN_RANK;
}

static bool is_needed(const struct signature *signature, const struct port *port) {
    return !port->spec.optional || port == signature_main(signature);
}

static void size_free_sides(const struct port *port, struct image_size size,
                            struct tensor *layout) {
    const struct axis *picture = port_picture_axes(port);
    if (!picture) return;
    int first = (int)(picture - port->spec.axes) + !port->spec.channels_last;
    for (int i = first; i < first + 2; i++)
        if (port->spec.axes[i].high == ANY_LENGTH)
            layout->shape[i] = i == first ? size.height : size.width;
}

static struct tensor layout_of(const struct engine_input *input, struct image_size size) {
    const struct port *port = port_of(input);
    const struct input_spec *spec = &port->spec;
    if (input->is_image)
        return image_layout(DT_UINT8, size.width, size.height, port->image_channels);
    struct tensor layout = {spec->dtype, spec->rank};
    for (int i = 0; i < spec->rank; i++) layout.shape[i] = spec->axes[i].example;
    if (!port_is_sized(port)) return layout;
    if (spec->is_bound) {
        size_free_sides(port, size, &layout);
        return layout;
    }
    int64_t channels = layout.shape[spec->channels_last ? 2 : 0];
    if (!channels) channels = spec->conv_channels;
    if (spec->channels_last)
        return image_layout(spec->dtype, size.width, size.height, (int)channels);
    return (struct tensor){spec->dtype, 3, .shape = {channels, size.height, size.width}};
}

/* Integers are likely to be indices, so they stay small. */
static void fill_with_noise(const struct engine_input *input, uint32_t *state) {
    const struct tensor *tensor = &input->tensor;
    int64_t limit = input->spec->index_limit;
    double levels = input->is_image ? 256 : limit ? fmin((double)limit, 100) : 2;
    bool whole = dtype_kind(tensor->dtype) != 'f';
    size_t count = tensor_count(tensor);
    for (size_t i = 0; i < count; i++) {
        *state = *state * 1664525U + 1013904223U;
        double share = (*state >> 24) / 256.0;
        tensor_set_value(tensor, i, whole ? floor(share * levels) : share);
    }
}

/* Small, and with the channels or features that its first layer takes. */
static struct tensor guess_layout(const struct input_spec *spec, int64_t side) {
    int rank = spec->rank != UNKNOWN_RANK ? spec->rank
               : spec->layer_rank         ? spec->layer_rank - 1
                                          : 3;
    struct tensor layout = {spec->dtype, rank};
    for (int i = 0; i < rank; i++) layout.shape[i] = side;
    layout.shape[spec->layer_rank == 2 && rank ? rank - 1 : 0] =
        spec->layer_rank ? spec->layer_width : 3;
    for (int i = 0; i < spec->rank; i++)
        if (spec->axes[i].example) layout.shape[i] = spec->axes[i].example;
    return layout;
}

enum status example_make(const struct model *model, struct image_size size,
                         struct allocator *allocator, struct model_input *input,
                         struct error *error) {
    const struct signature *signature = &model->signature;
    uint32_t state = 1;
    *input = (struct model_input){.tensors.numbers = numbers_make_up(&signature->numbers),
                                  .finite = true};
    for (const struct port *port = signature->ports; port < signature->ports + signature->count;
         port++) {
        if (!is_needed(signature, port)) continue;
        struct engine_input *noise = input_add(input, &port->spec);
        noise->is_image = port->takes_images && !port->expects_arrays;
        noise->tensor =
            has_example(port) ? layout_of(noise, size) : guess_layout(&port->spec, size.width);
        TRY(port_check_shape(noise, error));
        TRY(tensor_allocate(&noise->tensor, allocator, error));
        fill_with_noise(noise, &state);
    }
    return ST_OK;
}

static struct image_size seen_size(const struct fit *fit, struct image_size sent) {
    struct image_size scaled = fit_scale(fit, sent);
    if (scaled.width > MAX_IMAGE_SIDE || scaled.height > MAX_IMAGE_SIDE) return scaled;
    struct image_map map = fit_place(fit, sent, scaled);
    return (struct image_size){map.seen_width, map.seen_height};
}

struct image_size example_seen_size(const struct model *model, struct image_size sent) {
    return seen_size(&model->manifest.fit, sent);
}

/* The caller frees the outputs, whose data is gone. */
static enum status dry_run(const struct executor *executor, struct model *model,
                           struct image_size size, struct method method, struct result *outputs,
                           struct error *error) {
    struct model_input noise;
    struct dummy_jobs dummy = {0};
    enum status status = example_make(model, size, executor->allocator, &noise, error);
    if (status == ST_OK) status = dummy_run_one(&dummy, executor, model, &noise, method, error);
    /* The other explanations speak to a client, or have been given by the head. */
    if (status == ST_MODEL_REJECTED_INPUT && dummy.count) {
        failure_explain(dummy.jobs, error);
        *error = dummy.jobs->error;
        status = error->status;
    }
    *outputs = (struct result){0};
    if (status == ST_OK) {
        *outputs = dummy.jobs->result;
        dummy.jobs->result = (struct result){0};
        for (int i = 0; i < outputs->output_count; i++) tensor_free(&outputs->outputs[i].tensor);
    }
    dummy_dispose(&dummy);
    input_free(&noise);
    return status;
}

enum status example_dry_run(const struct executor *executor, struct model *model,
                            struct image_size size, struct error *error) {
    struct result outputs;
    enum status status = dry_run(executor, model, size, (struct method){0}, &outputs, error);
    result_free_outputs(&outputs);
    return status;
}

enum status example_renew_outputs(const struct executor *executor, struct model *model,
                                  struct error *error) {
    result_free_outputs(&model->outputs);
    return dry_run(executor, model, model->example, (struct method){0}, &model->outputs, error);
}

/* The size of the first picture that the model was traced or exported with; else 0x0. */
static struct image_size own_size(const struct signature *signature) {
    for (const struct port *port = signature->ports; port < signature->ports + signature->count;
         port++) {
        if (!port_picture_axes(port) || !port_is_sized(port)) continue;
        const struct axis *sides = port_picture_axes(port) + !port->spec.channels_last;
        if (sides[0].example) return (struct image_size){sides[1].example, sides[0].example};
    }
    return (struct image_size){0};
}

static int list_sizes(const struct model *model, struct image_size sizes[MAX_SIZES]) {
    const struct manifest *manifest = &model->manifest;
    const struct signature *signature = &model->signature;
    /* A short side to scale to is a matter of accuracy, which noise does not need. */
    struct fit fit = manifest->fit;
    fit.short_side = 0;
    int count = 0;
    /* An I/O binding's arrays keep their fixed sides whatever the size, so only its own is true. */
    bool is_own = signature->ports->spec.is_bound && own_size(signature).width;
    sizes[count++] = seen_size(&fit, is_own ? own_size(signature) : preferred_size);
    if (!signature_is_sized(signature) || fit.resize != RESIZE_NONE) return count;
    if (!is_own && own_size(signature).width) sizes[count++] = own_size(signature);
    for (int i = 0; i < manifest->warmup_count; i++)
        sizes[count++] = example_seen_size(model, manifest->warmup[i]);
    for (int i = 0; i < LENGTH(usual_sides); i++)
        sizes[count++] = seen_size(&fit, (struct image_size){usual_sides[i], usual_sides[i]});
    return count;
}

static enum status probe_batch(const struct executor *executor, struct model *model,
                               struct image_size size, struct error *error) {
    result_free_outputs(&model->outputs);
    TRY(dry_run(executor, model, size, (struct method){.raw = true, .probe_batch = true},
                &model->outputs, error));
    model->has_example = true;
    model->example = size;
    return ST_OK;
}

/* view(-1, n) accepts many sizes, and moves what is extra into the first axis. So a size at which
 * every output keeps the batch axis is preferred, and then the model's own. */
static enum status search(const struct executor *executor, struct model *model,
                          struct error *error) {
    struct image_size sizes[MAX_SIZES];
    struct image_size own = own_size(&model->signature);
    int count = list_sizes(model, sizes);
    int accepted = -1;
    for (int i = 0; i < count; i++) {
        struct error failure;
        enum status status = probe_batch(executor, model, sizes[i], &failure);
        bool is_own = sizes[i].width == own.width && sizes[i].height == own.height;
        if (status == ST_OK &&
            (is_own || executor->engine->keeps_batch_axes(model->networks[executor->device_index])))
            return ST_OK;
        if (status == ST_OK && accepted < 0) accepted = i;
        if (status == ST_OK) continue;
        /* Report the likeliest size's failure, unless no other input could cure a later one. */
        bool final = status == ST_BAD_MODEL || status == ST_DEVICE_LOST;
        if (i == 0 || is_own || final) *error = failure;
        if (final && (accepted < 0 || status == ST_DEVICE_LOST)) return status;
    }
    return accepted < 0 ? error->status : probe_batch(executor, model, sizes[accepted], error);
}

enum status example_find(const struct executor *executor, struct model *model,
                         struct error *error) {
    const struct manifest *manifest = &model->manifest;
    const struct signature *signature = &model->signature;
    for (const struct port *port = signature->ports; port < signature->ports + signature->count;
         port++) {
        if (!is_needed(signature, port) || has_example(port)) continue;
        error_set(error, ST_OK, "the shape of %s is unknown", port->spec.name);
        return ST_OK;
    }
    enum status status = search(executor, model, error);
    if (status == ST_OK) return ST_OK;
    bool promised = manifest->warmup_count || manifest->head->needs_image ||
                    manifest->fit.resize != RESIZE_NONE;
    /* The made-up value of a number may be what it refuses. */
    if (numbers_make_up(&signature->numbers).given) promised = false;
    return promised || status == ST_BAD_MODEL || status == ST_DEVICE_LOST ? status : ST_OK;
}

static bool is_fixed(const struct input_spec *spec) {
    bool fixed = spec->shape_checked;
    for (int i = 0; i < spec->rank; i++) fixed = fixed && spec->axes[i].low == spec->axes[i].high;
    return fixed;
}

/* Far enough to show through any usual stride, and a multiple of it. */
static int64_t other_side(int64_t side) {
    return side > 128 ? side - 64 : side + 64;
}

enum status example_contrast(const struct executor *executor, struct model *model,
                             struct result *outputs, struct error *error) {
    const struct signature *signature = &model->signature;
    const struct head *head = manifest_interface_head(&model->manifest);
    struct image_size size = model->example;
    *outputs = (struct result){0};
    if (!model->has_example || head->fixed_axes != FIXED_BY_MODEL ||
        model->facts.decides_by_value || signature->numbers.count ||
        (signature->ports->spec.is_bound && !head->apply))
        return ST_OK;
    for (const struct port *port = signature->ports; port < signature->ports + signature->count;
         port++) {
        bool resized = port->takes_images && fit_is_fixed(&model->manifest.fit);
        if (resized || is_fixed(&port->spec)) continue;
        if (!port_is_sized(port) || !is_needed(signature, port)) return ST_OK;
        size = (struct image_size){other_side(model->example.width),
                                   other_side(model->example.height)};
    }
    enum status status = ST_OK;
    if (size.width != model->example.width)
        status = dry_run(executor, model, size, (struct method){.plain = true, .raw = !head->apply},
                         outputs, error);
    else if (result_reserve(outputs, model->outputs.output_count, error) == ST_OK)
        memcpy(outputs->outputs, model->outputs.outputs,
               outputs->output_count * sizeof *outputs->outputs);
    return status == ST_DEVICE_LOST ? status : ST_OK;
}
