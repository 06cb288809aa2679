#include "runtime/graph/passes/layer.h"

#include "runtime/cpu/counting.h"

#include <math.h>
#include <string.h>

enum { MAX_PATCH_PIXELS = 16, UNSEEN_SIDE = 56, MAX_SIDE = 1 << 24 };

struct matcher {
    struct optimiser *optimiser;
    bool (*supports)(const struct conv_shape *shape);
    struct layer *layer;
    const struct value *taps, *bias;
    bool has_inputs_first; /* as matmul's and a transposed convolution's weights have */
    struct value *output;
    struct affine before, after; /* the activation */
};

static const struct conv_axis one_tap = {1, 1, 1, 0};

static bool match_axis(const struct node *node, int size, int axis, struct conv_axis *found) {
    int stride[2], dilation[2], padding[2] = {0, 0};
    const struct value *word = node_argument(node, "padding");
    if (!match_pair(node_argument(node, "stride"), stride) ||
        !match_pair(node_argument(node, "dilation"), dilation) || size > INT16_MAX ||
        (word->kind != VALUE_STRING && !match_pair(word, padding)))
        return false;
    *found = (struct conv_axis){size, stride[axis], dilation[axis], padding[axis]};
    if (word->kind != VALUE_STRING || strcmp(word->text, "valid") == 0) return true;
    found->padding = (size - 1) * dilation[axis] / 2;
    found->extra_padding = (size - 1) * dilation[axis] % 2;
    return strcmp(word->text, "same") == 0 && stride[axis] == 1;
}

/* Only where patches tile the output. Larger ones are for runtime/torch/transposed.cpp. */
static bool recast_transposed(const struct node *node, struct layer *layer) {
    struct conv_shape *shape = &layer->shape;
    for (const struct conv_axis *axis = &shape->y; axis;
         axis = axis == &shape->y ? &shape->x : NULL)
        if (axis->size != axis->stride || axis->padding || axis->dilation != 1) return false;
    int pixels = shape->y.size * shape->x.size, outputs = shape->in_channels;
    if (pixels > MAX_PATCH_PIXELS || !is_pair_of(node_argument(node, "output_padding"), 0))
        return false;
    layer->form.patch[0] = shape->y.size;
    layer->form.patch[1] = shape->x.size;
    *shape = (struct conv_shape){shape->out_channels, outputs * pixels, one_tap, one_tap};
    return true;
}

static bool match_convolution(struct matcher *matcher, const struct node *node) {
    struct conv_shape *shape = &matcher->layer->shape;
    const struct value *taps = matcher->taps = node_argument(node, "weight");
    const struct value *groups = node_argument(node, "groups");
    const struct value *transposed = node_argument(node, "transposed");
    if (!is_weight(taps) || taps->view->rank != 4 || groups->kind != VALUE_INT ||
        (transposed && !is_false(transposed)))
        return false;
    const int64_t *lengths = taps->view->shape;
    if (groups->integer < 1 || lengths[0] % groups->integer ||
        !match_axis(node, (int)lengths[2], 0, &shape->y) ||
        !match_axis(node, (int)lengths[3], 1, &shape->x))
        return false;
    matcher->bias = node_argument(node, "bias");
    matcher->layer->input = node_input(node, 0);
    matcher->layer->form = (struct layer_form){false, {1, 1}, 3, 4};
    shape->out_channels = (int)lengths[0];
    shape->in_channels = (int)(lengths[1] * groups->integer);
    shape->depthwise = groups->integer > 1 && lengths[1] == 1 && lengths[0] == groups->integer;
    shape->groups = groups->integer > 1 && !shape->depthwise ? (int)groups->integer : 0;
    matcher->has_inputs_first = node_is(node, "saccade::conv_transpose");
    return !matcher->has_inputs_first ||
           (groups->integer == 1 && recast_transposed(node, matcher->layer));
}

static bool match_linear(struct matcher *matcher, const struct node *node) {
    struct optimiser *optimiser = matcher->optimiser;
    bool is_addmm = node_is(node, "addmm"), is_matrix = is_addmm || node_is(node, "mm");
    const struct value *taps = matcher->taps = node_input(node, 1 + is_addmm);
    if (!is_weight(taps) || taps->view->rank != 2 ||
        (is_addmm && (constant_number(optimiser, node_argument(node, "alpha")) != 1 ||
                      constant_number(optimiser, node_argument(node, "beta")) != 1)))
        return false;
    bool inputs_first = matcher->has_inputs_first = !node_is(node, "linear");
    matcher->bias = is_addmm ? node_input(node, 0) : node_argument(node, "bias");
    matcher->layer->input = node_input(node, is_addmm);
    matcher->layer->form =
        (struct layer_form){true, {1, 1}, is_matrix ? 2 : 1, is_matrix ? 2 : TENSOR_MAX_RANK};
    matcher->layer->shape =
        (struct conv_shape){(int)taps->view->shape[!inputs_first],
                            (int)taps->view->shape[inputs_first], one_tap, one_tap};
    return true;
}

/* Takes the node in, if the layer can then have that shape. */
static bool adopt(struct matcher *matcher, struct node *node, const struct conv_shape *shape) {
    struct fusion *fusion = &matcher->layer->fusion;
    if (fusion->count == LENGTH(fusion->nodes) || !matcher->supports(shape)) return false;
    fusion->nodes[fusion->count++] = node;
    if (!can_fuse(fusion)) {
        fusion->count--;
        return false;
    }
    matcher->layer->shape = *shape;
    return true;
}

static bool widen_padding(struct conv_axis *axis, int64_t before, int64_t after) {
    if (before < 0 || after < before || after > UINT16_MAX) return false;
    axis->padding += (int)before;
    axis->extra_padding += (int)(after - before);
    return true;
}

static void fuse_padding(struct matcher *matcher) {
    struct layer *layer = matcher->layer;
    struct node *node = value_from(layer->input, "constant_pad_nd pad");
    if (!node) return;
    struct conv_shape shape = layer->shape;
    const struct value *mode = node_argument(node, "mode"), *fill = node_argument(node, "value");
    int64_t pads[8] = {0};
    int count;
    if ((!mode || (mode->kind == VALUE_STRING && strcmp(mode->text, "constant") == 0)) &&
        (is_none(fill) || constant_number(matcher->optimiser, fill) == 0) &&
        match_ints(node_argument(node, "pad"), pads, LENGTH(pads), &count) && count % 2 == 0 &&
        !(pads[4] | pads[5] | pads[6] | pads[7]) && widen_padding(&shape.x, pads[0], pads[1]) &&
        widen_padding(&shape.y, pads[2], pads[3]) && adopt(matcher, node, &shape))
        layer->input = node_input(node, 0);
}

/* As squeeze-and-excitation ends. */
static void fuse_gate(struct matcher *matcher) {
    struct layer *layer = matcher->layer;
    struct node *node = value_from(layer->input, "mul");
    struct conv_shape shape = layer->shape;
    shape.gated = true;
    for (int i = 0; node && i < 2 && !layer->gate; i++) {
        struct value *gate = node_input(node, i), *map = node_input(node, !i);
        if (!was_floats(gate, 4) || !was_floats(map, 4) || gate->view->shape[2] != 1 ||
            gate->view->shape[3] != 1 || gate->view->shape[1] != shape.in_channels ||
            view_count(map->view) <= view_count(gate->view) || !adopt(matcher, node, &shape))
            continue;
        layer->gate = gate;
        layer->input = map;
    }
}

static bool fuse_affine(struct matcher *matcher, struct node *node) {
    struct conv_shape shape = matcher->layer->shape;
    if (shape.pool || shape.adds) return false;
    shape.scales = shape.activation.kind != ACT_NONE;
    struct affine *affine = shape.scales ? &matcher->after : &matcher->before;
    struct affine trial = affine_identity(matcher->optimiser, affine->channels, affine->axes_after);
    return match_affine(matcher->optimiser, node, matcher->output, &trial) &&
           adopt(matcher, node, &shape) &&
           match_affine(matcher->optimiser, node, matcher->output, affine);
}

/* A clamp commutes with the pool, but nothing commutes with a scale and shift. */
static bool fuse_activation(struct matcher *matcher, struct node *node) {
    struct conv_shape shape = matcher->layer->shape;
    return shape.activation.kind == ACT_NONE && !shape.scales &&
           match_activation(matcher->optimiser, node, &shape.activation) &&
           node_input(node, 0) == matcher->output && adopt(matcher, node, &shape);
}

static bool fuse_residual(struct matcher *matcher, struct node *node) {
    struct conv_shape shape = matcher->layer->shape;
    if (!node_is(node, "add") || strcmp(node->overload, "Tensor") != 0 || shape.adds ||
        layer_spreads(&matcher->layer->form) ||
        constant_number(matcher->optimiser, node_argument(node, "alpha")) != 1)
        return false;
    struct value *other = node_input(node, node_input(node, 0) == matcher->output);
    const struct view *own = matcher->output->view, *sum = node_result(node)->view;
    /* Where the example shows that the kernel would decline, the layer keeps it. */
    if (own && sum && (!view_same_shape(own, sum) || !was_floats(other, -1))) return false;
    shape.adds = true;
    shape.adds_last = shape.activation.kind != ACT_NONE;
    if (!adopt(matcher, node, &shape)) return false;
    matcher->layer->residual = other;
    return true;
}

static bool fuse_pool(struct matcher *matcher, struct node *node) {
    const struct layer_form *form = &matcher->layer->form;
    struct conv_shape shape = matcher->layer->shape;
    if (!node_is(node, "max_pool2d max_pool2d_with_indices") || shape.pool || form->is_linear ||
        layer_spreads(form))
        return false;
    const struct value *stride = node_argument(node, "stride");
    shape.pool = true;
    return is_pair_of(node_argument(node, "kernel_size"), 2) &&
           ((stride->kind == VALUE_LIST && !stride->list.count) || is_pair_of(stride, 2)) &&
           is_pair_of(node_argument(node, "padding"), 0) &&
           is_pair_of(node_argument(node, "dilation"), 1) &&
           is_false(node_argument(node, "ceil_mode")) && adopt(matcher, node, &shape);
}

static float *new_floats(const struct matcher *matcher, size_t count) {
    return ARENA_NEW(&matcher->optimiser->scratch, float, count);
}

/* A patch's pixels follow one another, each with all of the channels. */
static const float *fold_taps(const struct matcher *matcher) {
    struct optimiser *optimiser = matcher->optimiser;
    const float *given = optimiser->engine->floats(matcher->taps, &optimiser->scratch);
    const double *scale = matcher->before.scale;
    size_t outputs = matcher->layer->shape.out_channels, channels = matcher->before.channels;
    size_t depth = view_count(matcher->taps->view) / outputs, pixels = outputs / channels;
    bool is_same = !matcher->has_inputs_first;
    for (size_t i = 0; i < channels; i++) is_same &= scale[i] == 1;
    if (is_same) return given;

    float *taps = new_floats(matcher, outputs * depth);
    size_t step = matcher->has_inputs_first ? outputs : 1;
    for (size_t out = 0; out < outputs; out++) {
        size_t channel = out % channels;
        const float *from =
            given + (matcher->has_inputs_first ? channel * pixels + out / channels : out * depth);
        for (size_t k = 0; k < depth; k++)
            taps[out * depth + k] = (float)(from[k * step] * scale[channel]);
    }
    return taps;
}

static struct conv_weights fold_weights(const struct matcher *matcher) {
    struct optimiser *optimiser = matcher->optimiser;
    const float *given = is_weight(matcher->bias)
                             ? optimiser->engine->floats(matcher->bias, &optimiser->scratch)
                             : NULL;
    int outputs = matcher->layer->shape.out_channels;
    float *bias = new_floats(matcher, outputs);
    float *scale = new_floats(matcher, outputs), *shift = new_floats(matcher, outputs);
    for (int out = 0; out < outputs; out++) {
        int i = out % matcher->before.channels;
        bias[out] =
            (float)((given ? given[i] : 0) * matcher->before.scale[i] + matcher->before.shift[i]);
        scale[out] = (float)matcher->after.scale[i];
        shift[out] = (float)matcher->after.shift[i];
    }
    bool scales = matcher->layer->shape.scales;
    return (struct conv_weights){fold_taps(matcher), bias, scales ? scale : NULL,
                                 scales ? shift : NULL};
}

static int zoomed(const struct optimiser *optimiser, int64_t side) {
    return side == 1 ? 1 : (int)fmin((double)side * optimiser->zoom, MAX_SIDE);
}

static void find_size(const struct optimiser *optimiser, struct layer *layer) {
    const struct view *input = layer->input->view;
    layer->was_run = input && view_count(input) > 0;
    if (!layer->was_run) {
        layer->height = layer->width = UNSEEN_SIDE;
    } else if (layer->form.is_linear) {
        layer->height = zoomed(optimiser, view_count(input) / view_length(input, -1));
        layer->width = 1;
    } else {
        layer->height = zoomed(optimiser, view_length(input, -2));
        layer->width = zoomed(optimiser, view_length(input, -1));
    }
}

bool match_layer(struct optimiser *optimiser, struct node *node,
                 bool (*supports)(const struct conv_shape *shape), struct layer *layer) {
    struct matcher matcher = {optimiser, supports, layer};
    *layer = (struct layer){.fusion = {{node}, 1}};
    bool is_layer =
        node_is(node, "conv2d convolution _convolution _convolution_mode saccade::conv_transpose")
            ? match_convolution(&matcher, node)
            : node_is(node, "linear matmul mm addmm") && match_linear(&matcher, node);
    if (!is_layer || !supports(&layer->shape)) return false;
    struct layer_form *form = &layer->form;
    int channels = layer->shape.out_channels / (form->patch[0] * form->patch[1]);
    const struct value *bias = matcher.bias;
    if (bias && !is_none(bias) &&
        !(is_weight(bias) && bias->view->rank == 1 && bias->view->shape[0] == channels))
        return false;

    if (!form->is_linear && !matcher.has_inputs_first) fuse_padding(&matcher);
    if (!form->is_linear) fuse_gate(&matcher);
    matcher.before = affine_identity(optimiser, channels, form->is_linear ? 0 : 2);
    matcher.after = affine_identity(optimiser, channels, form->is_linear ? 0 : 2);
    for (struct node *next = node; next;) {
        matcher.output = node_result(next);
        next = sole_user(matcher.output);
        if (next && !fuse_affine(&matcher, next) && !fuse_residual(&matcher, next) &&
            !fuse_activation(&matcher, next) && !fuse_pool(&matcher, next))
            break;
    }
    form->least_rank =
        max_int(form->least_rank, max_int(matcher.before.least_rank, matcher.after.least_rank));
    form->most_rank =
        min_int(form->most_rank, min_int(matcher.before.most_rank, matcher.after.most_rank));
    layer->weights = fold_weights(&matcher);
    find_size(optimiser, layer);
    return true;
}

void layer_key(const struct layer *layer, int key[LAYER_KEY_INTS]) {
    const struct conv_shape *shape = &layer->shape;
    const int own[LAYER_KEY_INTS] = {layer->height,
                                     layer->width,
                                     shape->in_channels,
                                     shape->out_channels,
                                     shape->depthwise,
                                     shape->groups,
                                     shape->pool,
                                     shape->gated,
                                     shape->y.size,
                                     shape->y.stride,
                                     shape->y.dilation,
                                     shape->y.padding,
                                     shape->x.size,
                                     shape->x.stride,
                                     shape->x.dilation,
                                     shape->x.padding,
                                     layer->form.is_linear,
                                     shape->adds,
                                     shape->activation.kind,
                                     shape->scales};
    memcpy(key, own, sizeof own);
}
