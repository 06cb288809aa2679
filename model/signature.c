#include "model/signature.h"

#include "model/preprocess/input.h"

#include <inttypes.h>
#include <string.h>

static void apply_declaration(struct input_spec *spec, const struct declared_input *declared) {
    if (*declared->name) memcpy(spec->name, declared->name, sizeof spec->name);
    if (declared->type != DECLARED_AUTO) {
        spec->dtype_known = true;
        spec->half = declared->type == DECLARED_FLOAT16    ? HALF_FLOAT16
                     : declared->type == DECLARED_BFLOAT16 ? HALF_BFLOAT16
                                                           : HALF_NONE;
        spec->dtype = spec->half ? DT_FLOAT32 : (enum dtype)declared->type;
    }
    if (declared->rank == UNKNOWN_RANK) return;
    for (int i = 0; i < declared->rank; i++) {
        int64_t length = declared->shape[i];
        int64_t example = declared->rank == spec->rank ? spec->axes[i].example : 0;
        spec->axes[i] = length < 0 ? (struct axis){example, 0, ANY_LENGTH}
                                   : (struct axis){length, length, length};
    }
    spec->rank = declared->rank;
    spec->shape_checked = true;
    spec->size_traced_in = false;
}

/* An example's shape is better evidence than the first convolution, which may come after a change
 * of colour. */
static void infer_picture(struct port *port, const struct manifest *manifest) {
    struct input_spec *spec = &port->spec;
    int64_t channels = spec->conv_channels;
    if (manifest->layout != LAYOUT_AUTO)
        spec->channels_last = manifest->layout == LAYOUT_NHWC;
    else if (spec->rank == 3 && !spec->is_bound)
        spec->channels_last =
            channels && spec->axes[2].example == channels &&
            (is_gray_or_rgb(channels) ? !is_gray_or_rgb(spec->axes[0].example)
                                      : spec->axes[0].example != channels && !spec->is_regrouped);
    const struct axis *axes = port_picture_axes(port);
    int64_t shown = axes ? axes[spec->channels_last ? 2 : 0].example : 0;
    if (shown) channels = shown;
    bool could_be = spec->rank == UNKNOWN_RANK || axes;
    if (spec->is_bound && dtype_kind(spec->dtype) != 'f' && spec->dtype != DT_UINT8)
        could_be = false;
    port->takes_images = could_be && is_gray_or_rgb(channels);
    port->expects_arrays = spec->is_bound && !manifest_describes_images(manifest);
    bool is_sure = shown || !spec->is_regrouped || channels == manifest->mean_count;
    bool has_bands = could_be && is_sure && channels > 1 && channels <= RECIPE_MAX_CHANNELS;
    port->image_channels = channels == 1 || has_bands ? (int)channels : 3;
    if (!channels && manifest->mean_count) port->image_channels = manifest->mean_count;
}

static void apply_color(struct signature *signature, const struct manifest *manifest) {
    struct port *main = (struct port *)signature_main(signature);
    bool any = false;
    for (int i = 0; i < signature->count; i++) any = any || signature->ports[i].takes_images;
    if (!main) main = signature->ports;
    if (!any && (manifest_describes_images(manifest) ||
                 (manifest->warmup_count && !main->spec.conv_channels)))
        main->takes_images = true;
    for (int i = 0; manifest->color != COLOR_AUTO && i < signature->count; i++)
        if (signature->ports[i].takes_images)
            signature->ports[i].image_channels = manifest->color == COLOR_GRAY ? 1 : 3;
}

static enum status check_ports(const struct signature *signature, const struct manifest *manifest,
                               struct error *error) {
    for (const struct port *port = signature->ports; port < signature->ports + signature->count;
         port++) {
        if (signature_find(signature, port->spec.name) != port)
            return FAIL(error, ST_BAD_MODEL, "two inputs are named %s; rename one in \"inputs\"",
                        port->spec.name);
        if (port->takes_images && port->spec.dtype == DT_UINT8 &&
            (manifest->has_mean || (manifest->recipe.range != 1 && manifest->recipe.range != 255)))
            return FAIL(
                error, ST_BAD_MODEL,
                "\"mean\", \"std\" and \"range\" cannot apply to %s, which is uint8; remove them",
                port->spec.name);
        if (port->takes_images && port->image_channels == 1 && manifest->has_three_means &&
            manifest->mean_count == 3)
            return FAIL(error, ST_BAD_MODEL,
                        "\"mean\" or \"std\" has three values, but the model takes gray images; "
                        "give one, or set \"color\"");
        int means = manifest->mean_count;
        if (port->takes_images && means && means != port->image_channels &&
            (means != 3 || port_takes_bands(port)))
            return FAIL(
                error, ST_BAD_MODEL,
                "\"mean\" or \"std\" has %d values, but %s takes %d; give one for each channel",
                means, port->spec.name, port->image_channels);
    }
    return ST_OK;
}

enum status signature_make(const struct engine_facts *facts, const struct manifest *manifest,
                           struct signature *signature, struct error *error) {
    *signature = (struct signature){.count = facts->input_count,
                                    .takes_other_keys = facts->takes_other_keys,
                                    .other_key = {facts->other_key, .image_channels = 3}};
    for (int i = 0; i < signature->count; i++) signature->ports[i].spec = facts->inputs[i];
    memcpy(signature->numbers.items, facts->numbers, sizeof facts->numbers);
    signature->numbers.count = facts->number_count;
    if (manifest->input_count > signature->count)
        return FAIL(error, ST_BAD_MODEL, "\"inputs\" lists %d, but the model takes %d",
                    manifest->input_count, signature->count);
    for (int i = 0; i < manifest->input_count; i++) {
        /* A name that the model has means that input, wherever it stands in the list. */
        int slot = i;
        for (int other = 0; other < signature->count; other++)
            if (strcmp(facts->inputs[other].name, manifest->inputs[i].name) == 0) slot = other;
        apply_declaration(&signature->ports[slot].spec, &manifest->inputs[i]);
    }
    for (int i = 0; i < signature->count; i++) infer_picture(&signature->ports[i], manifest);
    apply_color(signature, manifest);
    return check_ports(signature, manifest, error);
}

const struct port *signature_find(const struct signature *signature, const char *name) {
    for (int i = 0; i < signature->count; i++)
        if (strcmp(signature->ports[i].spec.name, name) == 0) return &signature->ports[i];
    return signature->takes_other_keys ? &signature->other_key : NULL;
}

const struct port *signature_main(const struct signature *signature) {
    const struct port *required = NULL;
    for (int i = 0; i < signature->count; i++) {
        if (signature->ports[i].spec.optional) continue;
        if (required) return NULL;
        required = &signature->ports[i];
    }
    return required ? required : signature->ports;
}

void signature_list(const struct signature *signature, struct buffer *out) {
    for (int i = 0; i < signature->count; i++) {
        const struct input_spec *spec = &signature->ports[i].spec;
        buffer_printf(out, "%s%s%s", i ? ", " : "", spec->name,
                      spec->optional ? " (optional)" : "");
    }
}

bool signature_is_sized(const struct signature *signature) {
    for (int i = 0; i < signature->count; i++)
        if (port_is_sized(&signature->ports[i])) return true;
    return false;
}

const char *port_type_name(const struct port *port) {
    const struct input_spec *spec = &port->spec;
    if (spec->half) return spec->half == HALF_FLOAT16 ? "float16" : "bfloat16";
    return spec->dtype_known ? dtype_name(spec->dtype) : NULL;
}

static void describe_axis(const struct axis *axis, struct buffer *out) {
    if (axis->low == axis->high)
        buffer_printf(out, "%" PRId64, axis->low);
    else if (axis->high != ANY_LENGTH)
        buffer_printf(out, "%" PRId64 "..%" PRId64, axis->low, axis->high);
    else if (axis->low > 1)
        buffer_printf(out, "%" PRId64 " or more", axis->low);
    else
        buffer_append_text(out, "any");
}

void port_describe_shape(const struct port *port, struct buffer *out) {
    const struct input_spec *spec = &port->spec;
    buffer_append_text(out, "[");
    for (int i = 0; i < spec->rank; i++) {
        if (i) buffer_append_text(out, ", ");
        if (spec->shape_checked)
            describe_axis(&spec->axes[i], out);
        else
            buffer_printf(out, "%" PRId64, spec->axes[i].example);
    }
    buffer_append_text(out, "]");
}

bool port_allows_shape(const struct engine_input *input) {
    const struct input_spec *spec = input->spec;
    const struct tensor *tensor = &input->tensor;
    const struct axis *axes = input->is_image ? port_picture_axes(port_of(input)) : spec->axes;
    if (input->is_image ? !axes : tensor->rank != spec->rank) return false;
    for (int i = 0; i < tensor->rank; i++) {
        int64_t length = tensor->shape[input->is_image && !spec->channels_last ? (i + 2) % 3 : i];
        if (length < axes[i].low || length > axes[i].high) return false;
    }
    return true;
}

/* A model that gives a volume its one channel itself would take an image's colours for slices. */
static bool takes_only_volumes(const struct port *port) {
    return port->spec.layer_rank == 5 && port->spec.layer_width == 1 && !port->takes_images;
}

enum status port_check_shape(const struct engine_input *input, struct error *error) {
    const struct input_spec *spec = input->spec;
    if (input->is_image && takes_only_volumes(port_of(input)))
        return FAIL(error, ST_WRONG_SIZE,
                    "%s is a volume, and an image's colours would be taken for its depth; send all "
                    "the slices as one array",
                    spec->name);
    if (!spec->shape_checked || port_allows_shape(input)) return ST_OK;
    struct buffer text = {0};
    input_describe(input, &text);
    buffer_printf(&text, " does not fit %s, which takes only ", spec->name);
    const struct axis *picture = port_picture_axes(port_of(input));
    if (input->is_image && picture) {
        const struct axis *sides = picture + !spec->channels_last;
        describe_axis(&sides[1], &text);
        buffer_append_text(&text, sides[1].low > 1 && sides[1].high == ANY_LENGTH ? " by " : "x");
        describe_axis(&sides[0], &text);
        buffer_append_text(&text, "; send that size, or set \"resize\" in the model's manifest");
    } else {
        port_describe_shape(port_of(input), &text);
        buffer_append_text(&text, spec->is_bound
                                      ? "; those are its dims in config.pbtxt"
                                      : "; that is one item's shape, with no batch axis");
    }
    error_set(error, ST_WRONG_SIZE, "%s", buffer_text(&text));
    buffer_free(&text);
    return ST_WRONG_SIZE;
}
