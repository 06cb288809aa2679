/* The CPU's kernel for softmax, and for layer, RMS and L2 norms along any one axis, whether a model
 * calls them by name or spells them out. */
#include "runtime/cpu/norms.h"

#include "runtime/graph/passes/kernels.h"

#include <math.h>

struct norm_kernel {
    struct kernel kernel;
    enum tier tier;
    enum norm_kind kind;
    int64_t axis;
    float epsilon;
    const float *scale, *shift;
    int channels, rank; /* that those were made for; a rank of 0 is any */
};

enum { NORM_INPUT, NORM_LENGTH }; /* The length is None, or the one that the axis must have. */

static bool shape_norm(const struct kernel *kernel, struct kernel_call *call) {
    const struct norm_kernel *norm = (const struct norm_kernel *)kernel;
    const struct view *input = &call->inputs[NORM_INPUT], *length = &call->inputs[NORM_LENGTH];
    int axis = axis_in(input, norm->axis);
    if (!is_float_tensor(input) || axis < 0 || (norm->rank && input->rank != norm->rank) ||
        (norm->scale && input->shape[axis] != norm->channels) ||
        (length->data && input_number(length) != (double)input->shape[axis]))
        return false;
    call->results[0] = *input;
    if (input->rank == 4 && axis == 1 && input->strides[1] == 1)
        view_set_channels_last(call->results);
    else
        view_set_order(call->results, input);
    return true;
}

static void run_norm(const struct kernel *kernel, struct kernel_call *call) {
    const struct norm_kernel *norm = (const struct norm_kernel *)kernel;
    const struct view *input = call->inputs, *output = call->results;
    axis_norm_run(&(struct axis_norm){norm->tier, norm->kind, norm->epsilon, norm->scale,
                                      norm->shift, input->rank, axis_in(input, norm->axis),
                                      input->shape, input->strides, output->strides, input->data,
                                      output->data, call->team});
}

struct matcher {
    struct optimiser *optimiser;
    struct fusion fusion;
    struct norm_kernel norm;
    struct value *input, *length, *weight, *bias;
    bool has_axis;
};

static struct node *take(struct matcher *matcher, const struct value *value, const char *names) {
    struct node *node = value_from(value, names);
    if (node_is(node, "add sub mul div") && !is_plain_arithmetic(matcher->optimiser, node))
        return NULL;
    return fusion_add(&matcher->fusion, node);
}

static bool match_named(struct matcher *matcher, const struct node *node) {
    struct norm_kernel *norm = &matcher->norm;
    matcher->input = node_input(node, 0);
    if (node_is(node, "softmax _softmax")) {
        const struct value *axis = node_input(node, 1), *type = node_input(node, 2);
        norm->axis = axis->integer;
        return axis->kind == VALUE_INT &&
               (is_none(type) || is_false(type) || is_int(type, SCALAR_FLOAT32));
    }
    const struct value *shape = node_argument(node, "normalized_shape"),
                       *epsilon = node_argument(node, "eps");
    if (shape->kind != VALUE_LIST || shape->list.count != 1) return false;
    norm->kind = node_is(node, "rms_norm") ? NORM_RMS : NORM_LAYER;
    norm->axis = -1;
    norm->epsilon =
        is_none(epsilon) ? 0x1p-23F : (float)constant_number(matcher->optimiser, epsilon);
    matcher->length = shape->list.items[0];
    matcher->weight = node_argument(node, "weight");
    matcher->bias = node_argument(node, "bias");
    return true;
}

/* What the node reduces, if it does so along the norm's one axis and keeps that. Otherwise NULL. */
static struct value *reduced_by(struct matcher *matcher, const struct node *node) {
    if (!node) return NULL;
    const struct value *keeps = node_argument(node, "keepdim"),
                       *type = node_argument(node, "dtype");
    int64_t axis;
    int count;
    if (!match_ints(node_argument(node, "dim"), &axis, 1, &count) || count != 1 ||
        keeps->kind != VALUE_BOOL || !keeps->integer || (type && !is_none(type)) ||
        (matcher->has_axis && axis != matcher->norm.axis))
        return NULL;
    matcher->has_axis = true;
    matcher->norm.axis = axis;
    return node_input(node, 0);
}

static struct value *squared_in(struct matcher *matcher, const struct value *value) {
    const struct node *node = take(matcher, value, "pow mul square");
    bool squares =
        node_is(node, "square") ||
        (node_is(node, "mul") && node_input(node, 0) == node_input(node, 1)) ||
        (node_is(node, "pow") && constant_number(matcher->optimiser, node_input(node, 1)) == 2);
    return squares ? node_input(node, 0) : NULL;
}

/* x, if the value is x less its mean. Otherwise NULL, and the matcher is as it was. */
static struct value *centred_in(struct matcher *matcher, const struct value *value) {
    struct matcher trial = *matcher;
    const struct node *node = take(&trial, value, "sub");
    if (!node ||
        reduced_by(&trial, take(&trial, node_input(node, 1), "mean")) != node_input(node, 0))
        return NULL;
    *matcher = trial;
    return node_input(node, 0);
}

static bool match_variance(struct matcher *matcher, struct value *numerator,
                           const struct node *root) {
    const struct node *sum = take(matcher, node_input(root, 0), "add");
    if (!sum) return false;
    matcher->norm.epsilon = (float)constant_number(matcher->optimiser, node_input(sum, 1));
    struct value *spread =
        squared_in(matcher, reduced_by(matcher, take(matcher, node_input(sum, 0), "mean")));
    if (!spread) return false;
    struct value *x = centred_in(matcher, numerator);
    matcher->norm.kind = x ? NORM_LAYER : NORM_RMS;
    matcher->input = x ? x : numerator;
    return x ? centred_in(matcher, spread) == x : spread == numerator;
}

/* As torch.nn.functional.normalize has it. */
static bool match_length(struct matcher *matcher, struct value *x, const struct value *length) {
    const struct node *step = take(matcher, length, "expand_as");
    if (step && node_input(step, 1) != x) return false;
    if (step) length = node_input(step, 0);
    struct conv_activation floor = {ACT_CLAMP, 0, INFINITY};
    step = take(matcher, length, "clamp_min clamp clip");
    if (step && (!match_activation(matcher->optimiser, step, &floor) || floor.b != INFINITY))
        return false;
    const struct node *norm =
        take(matcher, step ? node_input(step, 0) : length, "norm linalg_vector_norm");
    matcher->norm.kind = NORM_L2;
    matcher->norm.epsilon = floor.a;
    matcher->input = x;
    return reduced_by(matcher, norm) == x &&
           constant_number(matcher->optimiser, node_input(norm, 1)) == 2;
}

static bool match_spelt_out(struct matcher *matcher, const struct node *node) {
    if (!is_plain_arithmetic(matcher->optimiser, node)) return false;
    bool divides = node_is(node, "div");
    const struct node *root = take(matcher, node_input(node, 1), divides ? "sqrt" : "rsqrt");
    if (root) return match_variance(matcher, node_input(node, 0), root);
    return divides && match_length(matcher, node_input(node, 0), node_input(node, 1));
}

static bool take_weights(struct matcher *matcher) {
    struct optimiser *optimiser = matcher->optimiser;
    struct norm_kernel *norm = &matcher->norm;
    const struct value *result = node_result(matcher->fusion.nodes[matcher->fusion.count - 1]);
    const struct view *x = result->view;
    int axis = x ? axis_in(x, norm->axis) : -1, before = matcher->fusion.count;
    if (axis < 0 || x->shape[axis] > INT32_MAX) return false;
    norm->channels = (int)x->shape[axis];
    struct affine affine = affine_identity(optimiser, norm->channels, x->rank - 1 - axis);
    bool has_weights = false;
    if (!read_channels(optimiser, matcher->weight, norm->channels, affine.scale, &has_weights) ||
        !read_channels(optimiser, matcher->bias, norm->channels, affine.shift, &has_weights))
        return false;
    absorb_affine(optimiser, &matcher->fusion, &affine);
    if (matcher->fusion.count > before) norm->rank = x->rank;
    if (!has_weights && !norm->rank) return true;
    norm->scale = keep_floats(optimiser, affine.scale, norm->channels);
    norm->shift = keep_floats(optimiser, affine.shift, norm->channels);
    return true;
}

void fuse_norm(struct optimiser *optimiser, struct node *node) {
    static const char *const names[NORM_COUNT] = {"softmax", "layer_norm", "rms_norm", "normalize"};
    bool is_named = node_is(node, "softmax _softmax layer_norm native_layer_norm rms_norm");
    if ((!is_named && !node_is(node, "mul div")) || node->follows_sizes) return;
    struct matcher matcher = {optimiser, .norm.tier = optimiser->tuning->tier};
    struct norm_kernel *norm = &matcher.norm;
    if (!(is_named ? match_named : match_spelt_out)(&matcher, node)) return;
    fusion_add(&matcher.fusion, node);
    if (isnan(norm->epsilon) || !can_fuse(&matcher.fusion) ||
        (norm->kind != NORM_SOFTMAX && !take_weights(&matcher)))
        return;
    const struct view *result = node_result(node)->view;
    norm->kernel = (struct kernel){names[norm->kind], shape_norm, run_norm,
                                   .has_strided_result = result && view_pixel_stride(result) > 1};
    fuse(optimiser, &matcher.fusion, KEEP(optimiser, *norm),
         VALUES(matcher.input, matcher.length ? matcher.length : graph_none(optimiser->graph)));
}
