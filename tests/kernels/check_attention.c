/* runtime/cpu/attention.h against its definition, and one item alone against the same in a batch.
 */
#include "runtime/cpu/attention.h"
#include "tests/kernels/operators.h"

#include <math.h>
#include <stdio.h>

enum { MAX_KEYS = 160 };

/* Heads lie side by side in a row, as a linear layer writes them, or one after another. */
static struct head_matrices random_matrices(const struct attention *call, int items, int rows,
                                            int columns, size_t *span) {
    struct head_matrices matrices = {.items = items, .column_stride = 1};
    if (random_between(0, 1)) {
        matrices.head_stride = columns + random_gap();
        matrices.row_stride = matrices.head_stride * call->heads;
        matrices.item_stride = matrices.row_stride * rows;
    } else {
        matrices.row_stride = columns + random_gap();
        matrices.head_stride = matrices.row_stride * rows;
        matrices.item_stride = matrices.head_stride * call->heads;
    }
    *span = (items - 1) * matrices.item_stride + (call->heads - 1) * matrices.head_stride +
            (rows - 1) * matrices.row_stride + columns;
    matrices.data = random_floats(*span);
    return matrices;
}

/* The same, with the floats of a column adjacent. */
static struct head_matrices random_columns(const struct attention *call, int items, int height,
                                           int width) {
    size_t span;
    struct head_matrices matrices = random_matrices(call, items, width, height, &span);
    matrices.column_stride = matrices.row_stride;
    matrices.row_stride = 1;
    return matrices;
}

static float *row_at(const struct head_matrices *matrices, int item, int head, int row) {
    return matrices->data + item % matrices->items * matrices->item_stride +
           head * matrices->head_stride + row * matrices->row_stride;
}

static void attend(const struct attention *call, int item, int head, int query) {
    double scores[MAX_KEYS], largest = -INFINITY, total = 0;
    const float *asked = row_at(&call->query, item, head, query);
    for (int key = 0; key < call->keys; key++) {
        const float *offered = row_at(&call->key, item, head, key);
        scores[key] = 0;
        for (int i = 0; i < call->depth; i++)
            scores[key] += (double)call->scale * asked[i] * offered[i];
        for (int i = 0; i < ATTENTION_MAX_MASKS; i++)
            if (call->masks[i].data)
                scores[key] +=
                    row_at(&call->masks[i], item, head, query)[key * call->masks[i].column_stride];
        largest = fmax(largest, scores[key]);
    }
    for (int key = 0; key < call->keys; key++) total += scores[key] = exp(scores[key] - largest);
    for (int i = 0; i < call->value_depth; i++) {
        double sum = 0;
        const float *column = row_at(&call->value, item, head, 0) + i;
        for (int key = 0; key < call->keys; key++)
            sum += scores[key] * column[key * call->value.row_stride];
        row_at(&call->output, item, head, query)[i] =
            largest == -INFINITY && call->zero_if_masked ? 0 : (float)(sum / total);
    }
}

static void add_mask(struct attention *call, struct head_matrices *mask) {
    *mask = random_columns(call, random_between(1, 2), call->queries, call->keys);
    float *row = row_at(mask, 0, 0, random_between(0, 1) ? call->queries - 1 : 0);
    int hidden = random_between(0, 1) ? call->keys : random_between(0, call->keys);
    for (int key = 0; key < hidden; key++) row[key * mask->column_stride] = -INFINITY;
    if (random_between(0, 3) == 0) mask->row_stride = 0;
}

static float *run(struct attention call, size_t span, int threads) {
    call.output.data = floats(span);
    call.team = team_of(threads);
    call.scratch = guarded(attention_scratch_bytes(&call), KERNEL_ALIGNMENT);
    attention_run(&call);
    return call.output.data;
}

void check_attention(void) {
    struct attention call = {.batch = random_between(1, 2),
                             .heads = random_between(1, 2),
                             .queries = random_between(1, random_between(0, 3) ? 20 : 90),
                             .keys = random_between(1, random_between(0, 2) ? 20 : MAX_KEYS),
                             .depth = random_between(1, 34),
                             .value_depth = random_between(1, 34),
                             .scale = ldexpf(1, random_between(-3, 2)),
                             .zero_if_masked = random_between(0, 1)};
    size_t span;
    call.query = random_matrices(&call, call.batch, call.queries, call.depth, &span);
    call.key = random_matrices(&call, call.batch, call.keys, call.depth, &span);
    call.value = random_matrices(&call, call.batch, call.keys, call.value_depth, &span);
    call.output = random_matrices(&call, call.batch, call.queries, call.value_depth, &span);
    for (int i = 0; i < ATTENTION_MAX_MASKS; i++)
        if (random_between(0, 2) == 0) add_mask(&call, &call.masks[i]);
    call.output.data = floats(span);
    for (int i = 0; i < call.batch * call.heads * call.queries; i++)
        attend(&call, i / call.queries / call.heads, i / call.queries % call.heads,
               i % call.queries);
    FOR_EACH_TIER(tier) {
        call.tier = tier;
        struct attention first = call;
        first.batch = 1;
        const float *found = run(call, span, random_between(2, 3)), *alone = run(first, span, 1);
        size_t first_span = span - (call.batch - 1) * call.output.item_stride;
        if (!judge(tier, "attention", relative_error(found, call.output.data, span), 2e-5) ||
            !judge(tier, "attention alone", relative_error(alone, found, first_span), 0))
            printf("%d queries and %d keys, %d and %d deep\n", call.queries, call.keys, call.depth,
                   call.value_depth);
    }
}

void check_products(void) {
    struct attention call = {.batch = random_between(1, 2),
                             .heads = random_between(1, 2),
                             .queries = random_between(1, random_between(0, 3) ? 20 : 90),
                             .keys = random_between(1, random_between(0, 2) ? 20 : MAX_KEYS),
                             .value_depth = random_between(1, 34)};
    size_t span;
    call.query = random_matrices(&call, call.batch, call.queries, call.keys, &span);
    call.value = random_matrices(&call, call.batch, call.keys, call.value_depth, &span);
    if (random_between(0, 1))
        call.value = random_columns(&call, call.batch, call.keys, call.value_depth);
    call.output = random_matrices(&call, call.batch, call.queries, call.value_depth, &span);
    float *expected = call.output.data = floats(span);
    for (int i = 0; i < call.batch * call.heads * call.queries; i++) {
        int item = i / call.queries / call.heads, head = i / call.queries % call.heads;
        const float *left = row_at(&call.query, item, head, i % call.queries),
                    *right = row_at(&call.value, item, head, 0);
        for (int x = 0; x < call.value_depth; x++) {
            double sum = 0;
            for (int k = 0; k < call.keys; k++)
                sum += (double)left[k] *
                       right[k * call.value.row_stride + x * call.value.column_stride];
            row_at(&call.output, item, head, i % call.queries)[x] = (float)sum;
        }
    }
    FOR_EACH_TIER(tier) {
        call.tier = tier;
        if (!judge(tier, "products",
                   relative_error(run(call, span, random_between(1, 3)), expected, span), 1e-5))
            printf("%dx%dx%d\n", call.queries, call.keys, call.value_depth);
    }
}
