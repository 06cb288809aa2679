/* The direct method's matrix product, in Winograd's form of Strassen's method: seven products of
 * quarters in place of eight.
 *
 *     [C11 C12]   [A11 A12] [B11 B12]
 *     [C21 C22] = [A21 A22] [B21 B22]
 *
 * A's rows are the patches of a pixel and of the one below it, its columns the two halves of each
 * tap's channels, and C's columns two adjacent panels. pack.c has summed the quarters of B. Each
 * product starts from an earlier one's sums, so that few of those go through memory. */
#include "runtime/cpu/simd/product.h"

/* A11, A12, A21 and A22, and the same for C. */
enum { Q11, Q12, Q21, Q22, SUM, NONE };
enum { X, Y };

static const struct step {
    /* With a second, the first minus or plus it becomes the new SUM. */
    int first, second;
    float sign;
    int starts_from, is_kept_in; /* X, Y or NONE */
    bool then_adds_y;
    int gives;
} steps[STRASSEN_PRODUCTS] = {
    {Q11, NONE, 0, NONE, X, false, NONE}, /* A11 B11 */
    {Q12, NONE, 0, X, NONE, false, Q11},  /* A12 B21 */
    {Q21, Q22, 1, NONE, Y, false, NONE},  /* (A21 + A22) (B12 - B11) */
    {SUM, Q11, -1, X, X, false, NONE},    /* (A21 + A22 - A11) (B11 - B12 + B22) */
    {Q12, SUM, -1, X, NONE, true, Q12},   /* (A11 + A12 - A21 - A22) B22 */
    {Q11, Q21, -1, X, X, true, Q22},      /* (A11 - A21) (B22 - B12) */
    {Q22, NONE, 0, X, NONE, false, Q21},  /* A22 (B12 + B21 - B11 - B22) */
};

/* One step, for all of the pairs and one panel. */
struct product {
    struct runs left;
    const float *panel, *start, *added, *bias; /* there is a bias if the step gives an output */
    float *kept;
    int count;
    struct fetch fetch;
    struct finish finish;
};

INLINE void multiply_tile(int rows, int vectors, struct product *product, int pair) {
    struct tile tile;
    size_t at = (size_t)pair * PANEL_WIDTH;
    if (product->start) {
        UNROLL_ALL
        for (int i = 0; i < rows * vectors; i++)
            tile.sum[i] = vec_load(product->start + at + (size_t)i * LANES);
    } else {
        tile_start(&tile, rows, vectors, NULL);
    }
    if (product->bias) fetch_residual(rows, vectors, &product->finish, pair);
    add_runs_times(&tile, rows, vectors, &product->left, pair, product->panel, &product->fetch);
    if (product->kept) {
        float *kept = product->kept + at;
        UNROLL_ALL
        for (int i = 0; i < rows * vectors; i++) vec_store(kept + (size_t)i * LANES, tile.sum[i]);
    }
    if (!product->bias) return;
    if (product->added) {
        UNROLL_ALL
        for (int i = 0; i < rows * vectors; i++)
            tile.sum[i] += vec_load(product->added + at + (size_t)i * LANES);
    }
    UNROLL_ALL
    for (int i = 0; i < rows * vectors; i++)
        tile.sum[i] += vec_load(product->bias + (size_t)(i % vectors) * LANES);
    finish_tile(rows, vectors, &product->finish, pair, tile.sum);
}

static __attribute__((noinline)) void multiply(struct product *product) {
    FOR_EACH_TILE(product->count, multiply_tile, PANEL_VECTORS, product);
}

struct work {
    struct patches rows[2];
    struct runs quarters[SUM + 1];
    const float *sum_table[MAX_TASK_PIXELS + TALL_TILE_ROWS];
    float *sum, *kept;
    size_t sum_stride, kept_floats;
    struct target target;
};

static const float *run_at(const struct runs *runs, int pair, int run, size_t depth) {
    if (runs->count == 1) return runs->table[pair] + runs->skipped + run * depth;
    return runs->table[run * runs->table_stride + pair] + runs->skipped;
}

static void sum_quarters(const struct work *work, const struct step *step) {
    size_t depth = work->quarters[Q11].depth;
    vec sign = vec_splat(step->sign);
    for (int pair = 0; pair < work->rows->count; pair++) {
        float *to = work->sum + pair * work->sum_stride;
        for (int run = 0; run < work->quarters[Q11].count; run++, to += depth) {
            const float *first = run_at(&work->quarters[step->first], pair, run, depth);
            const float *second = run_at(&work->quarters[step->second], pair, run, depth);
            size_t at = 0;
            for (; at + LANES <= depth; at += LANES)
                vec_store(to + at, vec_fma(vec_load(second + at), sign, vec_load(first + at)));
            int left = (int)(depth - at);
            if (left)
                vec_store_part(to + at,
                               vec_fma(vec_load_part(second + at, left), sign,
                                       vec_load_part(first + at, left)),
                               left);
        }
    }
}

/* A double panel is two adjacent ones. */
static void multiply_block(const struct work *work, struct range doubles, int next_double) {
    const struct conv_filter *filter = work->rows->filter;
    size_t depth = work->quarters[SUM].depth, panel_floats = depth * PANEL_WIDTH;
    size_t step_floats = filter->doubles * panel_floats;
    struct product product = {.count = work->rows->count,
                              .fetch = fetch_for(filter, depth, work->rows->count)};
    for (size_t i = 0; i < STRASSEN_PRODUCTS; i++) {
        const struct step *step = &steps[i];
        if (step->second != NONE) sum_quarters(work, step);
        product.left = work->quarters[step->second == NONE ? step->first : SUM];
        for (int own = doubles.first; own < doubles.end; own++) {
            size_t at = i * step_floats + own * panel_floats;
            product.panel = filter_panels(filter) + at;
            product.fetch.at = own + 1 < doubles.end ? at + panel_floats
                               : i + 1 < STRASSEN_PRODUCTS
                                   ? (i + 1) * step_floats + doubles.first * panel_floats
                                   : next_double * panel_floats;
            float *kept = work->kept + 2 * work->kept_floats * (own - doubles.first);
            product.start = step->starts_from == X ? kept : NULL;
            product.kept =
                step->is_kept_in == NONE ? NULL : kept + step->is_kept_in * work->kept_floats;
            product.added = step->then_adds_y ? kept + work->kept_floats : NULL;
            product.bias = NULL;
            if (step->gives != NONE) {
                int channel = (2 * own + step->gives % 2) * PANEL_WIDTH;
                product.bias = filter->data + channel;
                product.finish =
                    finish_of(&work->rows[step->gives / 2],
                              (struct panel_place){channel, PANEL_WIDTH}, &work->target);
            }
            multiply(&product);
        }
    }
}

/* A last row with none below it is paired with itself. */
static void list_pairs(const struct layer_plan *plan, struct layer_task task,
                       struct patches rows[2]) {
    const struct map *output = &plan->layer.output;
    while (task.first < task.end) {
        struct span span = layer_take_span(plan, &task);
        int top = 2 * span.y;
        for (int i = 0; i < 2; i++) {
            span.y = min_int(top + i, output->height - 1);
            TIERED(patches_add)(&rows[i], span, map_index(output, span.item, span.y, span.x));
        }
    }
    for (int i = 0; i < 2; i++) TIERED(patches_repeat_last)(&rows[i]);
}

static void find_quarters(struct work *work) {
    for (int i = Q11; i <= Q22; i++) {
        struct runs *runs = &work->quarters[i];
        *runs = runs_of(&work->rows[i / 2]);
        runs->depth /= 2;
        runs->skipped = i % 2 * runs->depth;
    }
    int count = work->rows->count;
    for (int pair = 0; pair < count + TALL_TILE_ROWS; pair++)
        work->sum_table[pair] = work->sum + min_int(pair, count - 1) * work->sum_stride;
    work->quarters[SUM] = (struct runs){work->sum_table, .count = 1,
                                        .depth = shape_depth(&work->rows->filter->shape) / 2};
}

void TIERED(strassen_task)(const void *context, size_t number, float *scratch) {
    const struct layer_plan *plan = context;
    const struct layer *layer = &plan->layer;
    const struct conv_filter *filter = layer->filter;
    struct layer_task task = layer_find_task(plan, number);
    struct work work;
    for (int i = 0; i < 2; i++, scratch += plan->patches.floats)
        TIERED(patches_start)(&work.rows[i], filter, plan, scratch);
    work.sum_stride = plan->strassen.sum_stride;
    work.kept_floats = plan->strassen.kept_floats;
    work.sum = scratch;
    work.kept = scratch + plan->patches.pixels * work.sum_stride;
    work.target = layer_target(layer);
    list_pairs(plan, task, work.rows);
    find_quarters(&work);

    int first = task.panels.first, whole = filter->doubles;
    int count = min_int(task.panels.end, whole) - first;
    int blocks = (int)divide_up(count, plan->strassen.block_doubles);
    for (int i = 0; i < blocks; i++) {
        struct range doubles = {first + count * i / blocks, first + count * (i + 1) / blocks};
        multiply_block(&work, doubles, i + 1 < blocks ? doubles.end : first);
    }
    if (task.panels.end <= whole) return;
    struct range rest = {2 * whole, (int)divide_up(filter->group_out, PANEL_WIDTH)};
    for (int i = 0; i < 2; i++) TIERED(patches_multiply)(&work.rows[i], rest, &work.target);
}
