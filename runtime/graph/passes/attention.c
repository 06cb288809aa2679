/* The CPU's kernel for attention: scaled_dot_product_attention, or the same spelt out as
 *
 *     matmul(softmax([scale] matmul([scale] query, [scale] key^T) [+ mask] [+ mask]), value)
 *
 * Its result has the heads of each token side by side, as the next linear layer reads them. */
#include "runtime/cpu/attention.h"

#include "runtime/graph/passes/kernels.h"

#include <math.h>

enum {
    QUERY,
    KEY,
    VALUE,
    MASKS,
    SCALES = MASKS + ATTENTION_MAX_MASKS,
    MASK_USES = SCALES + 3, /* for each: None, or whether it holds anything but zeros */
    INPUT_COUNT = MASK_USES + ATTENTION_MAX_MASKS,
};
enum { MAX_DEPTH = 4096 }; /* which bounds the scratch memory */

struct attention_kernel {
    struct kernel kernel;
    enum tier tier;
    bool is_named; /* so the key is not transposed, and the scale follows from the depth by default
                    */
    bool is_transposed; /* it is value^T times the weights^T, and so gives the transposed result */
    bool zero_if_masked;
    bool divides[INPUT_COUNT]; /* of each scale */
    /* Of each mask: 0, or the heads of the [item, window, head, query, key] that it is added to. */
    int64_t window_heads[INPUT_COUNT];
};

static struct view transposed(struct view view) {
    int order[] = {0, 1, 2, 3};
    order[view.rank - 2]++;
    order[view.rank - 1]--;
    return view_permute(&view, order);
}

/* Each input as [item, head, row, column]. False if one has no such form. */
static bool arrange_inputs(const struct attention_kernel *own, const struct view inputs[],
                           struct view arranged[SCALES]) {
    for (int i = 0; i < SCALES; i++) {
        struct view view = arranged[i] = inputs[i];
        if (i >= MASKS && !view.data) continue;
        bool has_windows = own->window_heads[i];
        if (!is_float_tensor(&view) || view.rank > inputs[QUERY].rank + has_windows ||
            inputs[QUERY].rank > 4 || (i < MASKS && view.rank < 2) ||
            (has_windows && view_length(&view, -5) != 1))
            return false;
        if (view.rank == 5) view = view_permute(&view, (const int[]){1, 2, 3, 4, 0});
        view.rank = view.rank == 5 ? 4 : view.rank;
        if (i == KEY ? !own->is_named : i == VALUE && own->is_transposed) view = transposed(view);
        const int64_t *query = arranged[QUERY].shape, keys = arranged[KEY].shape[2];
        struct view full = {.rank = 4};
        for (int axis = 0; axis < 4; axis++)
            full.shape[axis] = i != QUERY && axis < 2 ? query[axis] : view_length(&view, axis - 4);
        if (i >= MASKS) full.shape[2] = query[2];
        if (i >= MASKS) full.shape[3] = keys;
        if (has_windows) full.shape[0] = view_length(&view, -4);
        if (!view_broadcast(&view, &full) ||
            (has_windows && (query[0] % full.shape[0] || query[1] != own->window_heads[i])))
            return false;
        arranged[i] = view;
    }
    return arranged[KEY].shape[3] == arranged[QUERY].shape[3] &&
           arranged[VALUE].shape[2] == arranged[KEY].shape[2];
}

/* NaN if a scale is no single number. */
static float scale_of(const struct attention_kernel *own, const struct view inputs[]) {
    if (own->is_named && !inputs[SCALES].data)
        return (float)(1 / sqrt((double)view_length(inputs, -1)));
    double scale = 1;
    for (int i = SCALES; i < MASK_USES; i++) {
        if (inputs[i].rank > inputs[QUERY].rank) return NAN;
        if (inputs[i].data)
            scale *= own->divides[i] ? 1 / input_number(&inputs[i]) : input_number(&inputs[i]);
    }
    return (float)scale;
}

static bool shape_attention(const struct kernel *kernel, struct kernel_call *call) {
    const struct attention_kernel *own = (const struct attention_kernel *)kernel;
    struct view inputs[SCALES], *result = call->results;
    if (!arrange_inputs(own, call->inputs, inputs) || !isfinite(scale_of(own, call->inputs)) ||
        inputs[QUERY].shape[3] > MAX_DEPTH || inputs[VALUE].shape[3] > MAX_DEPTH)
        return false;
    *result = call->inputs[QUERY];
    result->shape[result->rank - 1] = inputs[VALUE].shape[3];
    static const int heads_inside[] = {0, 2, 1, 3};
    if (result->rank == 4) *result = view_permute(result, heads_inside);
    view_set_dense(result);
    if (result->rank == 4) *result = view_permute(result, heads_inside);
    if (own->is_transposed) *result = transposed(*result);
    return true;
}

static struct head_matrices as_matrices(const struct view *view) {
    return (struct head_matrices){view->data,
                                  (int)view->shape[0],
                                  view->strides[0],
                                  view->strides[1],
                                  view->shape[2] > 1 ? view->strides[2] : 0,
                                  view->shape[3] > 1 ? view->strides[3] : 1};
}

/* With adjacent floats in each row, if need be by a copy. */
static struct view with_rows(struct kernel_call *call, struct view view) {
    if (view.shape[3] == 1 || view.strides[3] == 1) return view;
    struct view full = view;
    for (int axis = 0; axis < 3; axis++)
        if (!view.strides[axis]) view.shape[axis] = 1;
    view = call_rearrange(call, &view, view_set_dense);
    view_broadcast(&view, &full);
    return view;
}

static struct head_matrices matrices_of(struct kernel_call *call, struct view view) {
    view = with_rows(call, view);
    return as_matrices(&view);
}

static struct head_matrices mask_of(struct kernel_call *call, struct view mask, int index) {
    if (!mask.data || input_number(&call->inputs[MASK_USES + index]) == 0)
        return (struct head_matrices){0};
    if (mask.strides[2]) mask = transposed(with_rows(call, transposed(mask)));
    return as_matrices(&mask);
}

static void run_attention(const struct kernel *kernel, struct kernel_call *call) {
    const struct attention_kernel *own = (const struct attention_kernel *)kernel;
    struct view inputs[SCALES],
        output = own->is_transposed ? transposed(*call->results) : *call->results;
    arrange_inputs(own, call->inputs, inputs);
    struct view full = inputs[QUERY];
    full.shape[3] = inputs[VALUE].shape[3];
    view_broadcast(&output, &full);
    struct attention attention = {.tier = own->tier,
                                  .batch = (int)full.shape[0],
                                  .heads = (int)full.shape[1],
                                  .queries = (int)full.shape[2],
                                  .keys = (int)inputs[KEY].shape[2],
                                  .depth = (int)inputs[KEY].shape[3],
                                  .value_depth = (int)full.shape[3],
                                  .query = matrices_of(call, inputs[QUERY]),
                                  .key = matrices_of(call, inputs[KEY]),
                                  .value = matrices_of(call, inputs[VALUE]),
                                  .output = as_matrices(&output),
                                  .scale = scale_of(own, call->inputs),
                                  .zero_if_masked = own->zero_if_masked,
                                  .team = call->team};
    for (int i = 0; i < ATTENTION_MAX_MASKS; i++)
        attention.masks[i] = mask_of(call, inputs[MASKS + i], i);
    attention.scratch = call->scratch(call, attention_scratch_bytes(&attention));
    attention_run(&attention);
}

static void describe_attention(const struct kernel *kernel, const struct kernel_call *call,
                               struct operator_call *described) {
    struct view inputs[SCALES];
    arrange_inputs((const struct attention_kernel *)kernel, call->inputs, inputs);
    described->flops = 2. * (double)inputs[KEY].shape[2] *
                       (double)(view_count(&inputs[QUERY]) + view_count(call->results));
}

enum {
    LEAST_PRODUCT_ROWS = 8,
    MOST_PRODUCT_COLUMNS = 512
}; /* Beyond these, libtorch is quicker. */

/* The two factors as [item, head, row, column]. */
static bool arrange_factors(const struct kernel_call *call, struct view arranged[2]) {
    const struct view *left = call->inputs, *right = left + 1;
    if (!is_float_tensor(left) || !is_float_tensor(right) || left->rank < 3 || left->rank > 4 ||
        right->rank != left->rank)
        return false;
    bool fits = view_length(left, -1) == view_length(right, -2);
    for (int i = 0; i < 2; i++) {
        arranged[i] = call->inputs[i];
        fits &= view_broadcast(
            &arranged[i],
            &(struct view){.rank = 4,
                           {view_length(left, -4), view_length(left, -3),
                            view_length(&call->inputs[i], -2), view_length(&call->inputs[i], -1)}});
    }
    return fits;
}

static bool shape_products(const struct kernel *kernel, struct kernel_call *call) {
    (void)kernel;
    struct view factors[2], *result = call->results;
    if (!arrange_factors(call, factors) || factors[0].shape[2] < LEAST_PRODUCT_ROWS ||
        factors[1].shape[3] > MOST_PRODUCT_COLUMNS)
        return false;
    *result = call->inputs[0];
    result->shape[result->rank - 1] = factors[1].shape[3];
    view_set_dense(result);
    return true;
}

static void run_products(const struct kernel *kernel, struct kernel_call *call) {
    struct view factors[2];
    arrange_factors(call, factors);
    struct view right = factors[1], output = factors[0];
    output.shape[3] = right.shape[3];
    output.data = call->results->data;
    view_set_dense(&output);
    struct attention products = {.tier = ((const struct attention_kernel *)kernel)->tier,
                                 .batch = (int)output.shape[0],
                                 .heads = (int)output.shape[1],
                                 .queries = (int)output.shape[2],
                                 .keys = (int)right.shape[2],
                                 .value_depth = (int)right.shape[3],
                                 .query = matrices_of(call, factors[0]),
                                 .value = as_matrices(&right),
                                 .output = as_matrices(&output),
                                 .team = call->team};
    products.scratch = call->scratch(call, attention_scratch_bytes(&products));
    attention_run(&products);
}

static void describe_products(const struct kernel *kernel, const struct kernel_call *call,
                              struct operator_call *described) {
    (void)kernel;
    described->flops =
        2. * (double)view_count(call->inputs) * (double)view_length(call->results, -1);
}

/* Batches of small products, as in attention of other kinds. */
void fuse_products(struct optimiser *optimiser, struct node *node) {
    if (!node_is(node, "matmul bmm") || node->follows_sizes) return;
    struct attention_kernel kernel = {{"matmul", shape_products, run_products, describe_products},
                                      optimiser->tuning->tier};
    if (was_floats(node_input(node, 1), 3) || was_floats(node_input(node, 1), 4))
        fuse(optimiser, &(struct fusion){{node}, 1}, KEEP(optimiser, kernel),
             VALUES(node_input(node, 0), node_input(node, 1)));
}

struct matcher {
    struct optimiser *optimiser;
    struct fusion fusion;
    struct attention_kernel kernel;
    struct value *inputs[INPUT_COUNT];
    int masks, scales;
};

static bool match_named(struct matcher *matcher, struct node *node) {
    if (!is_false(node_argument(node, "is_causal")) ||
        constant_number(matcher->optimiser, node_argument(node, "dropout_p")) != 0)
        return false;
    for (int i = QUERY; i <= VALUE; i++) matcher->inputs[i] = node_input(node, i);
    matcher->inputs[MASKS] = node_argument(node, "attn_mask");
    matcher->inputs[SCALES] = node_argument(node, "scale");
    matcher->kernel.is_named = matcher->kernel.zero_if_masked = true;
    return true;
}

/* The node that gives the value, which the fusion then has, if nothing else reads that. */
static struct node *take(struct matcher *matcher, const struct value *value, const char *names) {
    return value->uses == 1 ? fusion_add(&matcher->fusion, value_from(value, names)) : NULL;
}

static bool was_number(const struct value *value) {
    return !value->view || view_count(value->view) == 1;
}

/* What was scaled to give the value; or the value itself. */
static struct value *take_scale(struct matcher *matcher, struct value *value) {
    const struct node *node = value_from(value, "mul div");
    if (!is_plain_arithmetic(matcher->optimiser, node) || SCALES + matcher->scales == MASK_USES)
        return value;
    bool is_first = !was_number(node_input(node, 1));
    if ((is_first && (node_is(node, "div") || !was_number(node_input(node, 0)))) ||
        !take(matcher, value, "mul div"))
        return value;
    matcher->kernel.divides[SCALES + matcher->scales] = node_is(node, "div");
    matcher->inputs[SCALES + matcher->scales++] = node_input(node, !is_first);
    return node_input(node, is_first);
}

/* Whether the second is the first, with its items split into windows. */
static bool splits_windows(const struct value *whole, const struct value *split) {
    bool splits = was_floats(whole, 4) && was_floats(split, 5);
    for (int axis = -3; splits && axis < 0; axis++)
        splits = view_length(whole->view, axis) == view_length(split->view, axis);
    return splits;
}

static bool match_scores(struct matcher *matcher, struct value *scores);

/* Swin adds each window's mask between two reshapes. */
static bool match_masked(struct matcher *matcher, struct value *sum, int mask_position) {
    const struct node *merge = take(matcher, sum, "reshape");
    if (merge && !splits_windows(sum, node_input(merge, 0))) return false;
    const struct node *add = take(matcher, merge ? node_input(merge, 0) : sum, "add");
    if (!is_plain_arithmetic(matcher->optimiser, add) || matcher->masks == ATTENTION_MAX_MASKS)
        return false;
    struct value *scores = node_input(add, !mask_position);
    if (merge) {
        const struct node *split = take(matcher, scores, "reshape");
        if (!split || !splits_windows(node_input(split, 0), scores)) return false;
        matcher->kernel.window_heads[MASKS + matcher->masks] = sum->view->shape[1];
        scores = node_input(split, 0);
    }
    matcher->inputs[MASKS + matcher->masks++] = node_input(add, mask_position);
    return match_scores(matcher, scores);
}

static bool match_scores(struct matcher *matcher, struct value *scores) {
    for (int mask_position = 1; mask_position >= 0; mask_position--) {
        struct matcher trial = *matcher;
        if (!match_masked(&trial, scores, mask_position)) continue;
        *matcher = trial;
        return true;
    }
    const struct node *product = take(matcher, take_scale(matcher, scores), "matmul bmm");
    for (int i = QUERY; product && i <= KEY; i++)
        matcher->inputs[i] = take_scale(matcher, node_input(product, i));
    return product;
}

static bool is_axis(const struct value *value, const struct view *view, int from_end) {
    return value->kind == VALUE_INT && axis_in(view, value->integer) == view->rank + from_end;
}

static bool swaps_last_axes(const struct node *node) {
    const struct view *view = node_result(node)->view;
    if (!view || view->rank < 2) return false;
    if (node_is(node, "transpose"))
        return (is_axis(node_input(node, 1), view, -1) && is_axis(node_input(node, 2), view, -2)) ||
               (is_axis(node_input(node, 1), view, -2) && is_axis(node_input(node, 2), view, -1));
    const struct value *order = node_input(node, 1);
    bool swaps = order->kind == VALUE_LIST && order->list.count == view->rank;
    for (int axis = -view->rank; swaps && axis < 0; axis++)
        swaps = is_axis(order->list.items[view->rank + axis], view, axis < -2 ? axis : -3 - axis);
    return swaps;
}

/* The ONNX exporter writes where(isnan(weights), 0, weights) for queries that see no key. The
 * kernel gives those 0, and keeps a NaN that came from its inputs, as the exported operator did. */
static const struct node *take_softmax(struct matcher *matcher, const struct value *weights) {
    const struct node *choice = take(matcher, weights, "where");
    if (!choice) return take(matcher, weights, "softmax _softmax");
    const struct node *test =
        choice->argument_count == 3 ? take(matcher, node_input(choice, 0), "isnan") : NULL;
    if (!test || node_input(test, 0) != node_input(choice, 2) ||
        constant_number(matcher->optimiser, node_input(choice, 1)) != 0)
        return NULL;
    matcher->kernel.zero_if_masked = true;
    return fusion_add(&matcher->fusion, value_from(node_input(test, 0), "softmax _softmax"));
}

static bool match_spelt_out(struct matcher *matcher, const struct node *node) {
    struct value *weights = node_input(node, 0);
    bool is_transposed = matcher->kernel.is_transposed =
        !value_from(weights, "softmax _softmax where");
    if (is_transposed) {
        const struct node *swap = take(matcher, node_input(node, 1), "transpose permute");
        if (!swap || !swaps_last_axes(swap)) return false;
        weights = node_input(swap, 0);
    }
    matcher->inputs[VALUE] = node_input(node, !is_transposed);
    const struct node *softmax = take_softmax(matcher, weights);
    return softmax && was_floats(weights, -1) &&
           is_axis(node_input(softmax, 1), weights->view, -1) &&
           match_scores(matcher, node_input(softmax, 0));
}

/* A mask that is the same at every run is put once in the order that the kernel reads. One that
 * hides nothing, as transformers' exports have, is then never read. */
static void prepare_mask(struct matcher *matcher, struct node *before, int index) {
#define INSERT(name, ...) insert_call(matcher->optimiser, before, name, VALUES(__VA_ARGS__))
    struct graph *graph = before->block->graph;
    struct value **mask = &matcher->inputs[MASKS + index];
    const struct view *view = *mask ? (*mask)->view : NULL;
    if (!view) return;
    bool is_fixed = !(*mask)->is_written && ((*mask)->kind == VALUE_TENSOR ||
                                             ((*mask)->node && (*mask)->node->follows_sizes));
    if (view->type == SCALAR_BOOL && matcher->kernel.is_named)
        *mask = INSERT("aten::where.Scalar", *mask, graph_float(graph, 0),
                       graph_float(graph, -INFINITY));
    if (!is_fixed || view->rank < 2) return;
    matcher->inputs[MASK_USES + index] = INSERT("aten::any", *mask);
    *mask = INSERT("aten::mT", INSERT("aten::contiguous", INSERT("aten::mT", *mask)));
}

void fuse_attention(struct optimiser *optimiser, struct node *node) {
    bool is_named = node_is(node, "scaled_dot_product_attention");
    if (!is_named && !node_is(node, "matmul bmm")) return;
    struct matcher matcher = {
        optimiser,
        {{node}, 1},
        {{"scaled_dot_product_attention", shape_attention, run_attention, describe_attention},
         optimiser->tuning->tier}};
    if (!(is_named ? match_named(&matcher, node) : match_spelt_out(&matcher, node)) ||
        !can_fuse(&matcher.fusion))
        return;
    for (int i = 0; i < ATTENTION_MAX_MASKS; i++) prepare_mask(&matcher, node, i);
    for (int i = 0; i < INPUT_COUNT; i++)
        if (!matcher.inputs[i]) matcher.inputs[i] = graph_none(optimiser->graph);
    fuse(optimiser, &matcher.fusion, KEEP(optimiser, matcher.kernel), matcher.inputs, INPUT_COUNT);
}
