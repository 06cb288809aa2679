/* Attention for one panel of one head's queries, a block of keys at a time, with a running softmax.
 *
 * Each lane belongs to one query throughout. So the softmax needs no work across lanes, and keys
 * and values are read where they lie, one float at a time, with no packing. */
#include "runtime/cpu/simd/activations.h"
#include "runtime/cpu/simd/lanes.h"
#include "runtime/cpu/simd/map_methods.h"

#include <float.h>

enum { TALL_TILE = 6, SHORT_TILE = 4 };

/* to[rows] = kept * to[rows] + left[rows][depth] * right[depth], where the rows of `to` and `right`
 * are some vectors long. */
struct product {
    const float *left;
    ptrdiff_t row_stride, depth_stride;
    int rows, depth;
    const vec *right;
    const vec *kept; /* NULL to keep nothing */
    vec *to;
};

INLINE void multiply_tile(int vectors, int height, const struct product *product, int first) {
    int rows = min_int(product->rows - first, height);
    const float *left[TALL_TILE];
    vec sums[TALL_TILE][PANEL_VECTORS];
    UNROLL
    for (int r = 0; r < height; r++) {
        left[r] = product->left + (first + min_int(r, rows - 1)) * product->row_stride;
        UNROLL
        for (int v = 0; v < vectors; v++) sums[r][v] = vec_splat(0);
    }
    const vec *right = product->right, *end = right + (ptrdiff_t)product->depth * vectors;
    for (ptrdiff_t at = 0; right < end; right += vectors, at += product->depth_stride) {
        UNROLL
        for (int r = 0; r < height; r++) {
            vec value = vec_splat(left[r][at]);
            UNROLL
            for (int v = 0; v < vectors; v++) sums[r][v] = vec_fma(value, right[v], sums[r][v]);
        }
    }
    const vec *kept = product->kept;
    vec *to = product->to + (ptrdiff_t)first * vectors;
    UNROLL
    for (int r = 0; r < height; r++, to += vectors) {
        if (r >= rows) break;
        UNROLL
        for (int v = 0; v < vectors; v++)
            to[v] = kept ? vec_fma(to[v], kept[v], sums[r][v]) : sums[r][v];
    }
}

INLINE void multiply_rows(int vectors, const struct product *product) {
    int first = 0;
    for (int left; (left = product->rows - first) > 2 * SHORT_TILE ||
                   (left > SHORT_TILE && left <= TALL_TILE);
         first += TALL_TILE)
        multiply_tile(vectors, TALL_TILE, product, first);
    for (; first < product->rows; first += SHORT_TILE)
        multiply_tile(vectors, SHORT_TILE, product, first);
}

static void multiply(int vectors, struct product product) {
    if (vectors == PANEL_VECTORS)
        multiply_rows(PANEL_VECTORS, &product);
    else if (PANEL_VECTORS == 2 || vectors == 1)
        multiply_rows(1, &product);
    else if (vectors == 2)
        multiply_rows(PANEL_VECTORS / 2, &product);
    else
        multiply_rows(PANEL_VECTORS - 1, &product);
}

struct panel {
    int item, head, first_query, queries, vectors;
    vec largest[PANEL_VECTORS], total[PANEL_VECTORS]; /* of the scores so far, and their weights */
};

static float *row_at(const struct head_matrices *matrices, const struct panel *panel, int row) {
    return matrices->data + panel->item % matrices->items * matrices->item_stride +
           panel->head * matrices->head_stride + row * matrices->row_stride;
}

/* Some columns of the panel's queries, times a scale, as that many rows of vectors. */
static void pack_queries(const struct attention *call, const struct panel *panel,
                         struct range columns, float scale, vec *to) {
    ptrdiff_t stride = call->query.row_stride, vectors = panel->vectors;
    const float *from = row_at(&call->query, panel, panel->first_query) + columns.first;
    for (int v = 0; v < vectors; v++, from += LANES * stride) {
        int rows = panel->queries - v * LANES;
        for (int x = 0, left; (left = columns.end - columns.first - x) > 0; x += LANES) {
            vec lines[LANES];
            if (rows >= LANES && left >= LANES)
                load_transposed(from + x, stride, LANES, LANES, lines);
            else
                load_transposed(from + x, stride, rows, left, lines);
            vec *at = to + x * vectors + v;
            UNROLL_16
            for (int i = 0; i < LANES; i++, at += vectors)
                if (i < left) *at = scale * lines[i];
        }
    }
}

static void add_mask(const struct head_matrices *mask, const struct panel *panel, struct range keys,
                     vec *scores) {
    ptrdiff_t stride = mask->column_stride, vectors = panel->vectors,
              end = (keys.end - keys.first) * vectors;
    for (int v = 0; v < vectors; v++) {
        const float *from =
            row_at(mask, panel, panel->first_query + v * LANES) + keys.first * stride;
        int lanes = panel->queries - v * LANES;
        if (mask->row_stride)
            for (ptrdiff_t i = v; i < end; i += vectors, from += stride)
                scores[i] += vec_load_upto(from, lanes);
        else
            for (ptrdiff_t i = v; i < end; i += vectors, from += stride) scores[i] += *from;
    }
}

enum { WEIGHED_VECTORS = 4 };

/* exp(x) to 3e-7, for x up to 0, in two thirds of vec_exp's steps. */
INLINE void weigh_vectors(int count, vec x[]) {
    static const float power[] = {
        1, 0.693146978F, 0.24022242F, 0.0555073376F, 0.009671518F, 0.00132647425F};
    vec rounded[WEIGHED_VECTORS], series[WEIGHED_VECTORS];
    UNROLL
    for (int i = 0; i < count; i++) {
        x[i] = vec_max(vec_splat(-88), x[i]);
        rounded[i] = vec_scale_add((float)M_LOG2E, x[i], vec_splat(EXPONENT_ROUNDER));
        x[i] = vec_scale_add((float)M_LOG2E, x[i], EXPONENT_ROUNDER - rounded[i]);
    }
    polynomials(power, 5, count, x, series);
    UNROLL
    for (int i = 0; i < count; i++) x[i] = series[i] * power_of_two(rounded[i]);
}

INLINE vec weight_of(vec x) {
    weigh_vectors(1, &x);
    return x;
}

/* Turns that many scores, a step apart, into weights. Gives their total. */
INLINE vec weigh_some(int count, vec *scores, ptrdiff_t step, vec largest) {
    vec x[WEIGHED_VECTORS];
    UNROLL
    for (int i = 0; i < count; i++) x[i] = scores[i * step] - largest;
    weigh_vectors(count, x);
    vec total = scores[0] = x[0];
    UNROLL
    for (int i = 1; i < count; i++) total += scores[i * step] = x[i];
    return total;
}

/* Turns scores into weights, and gives the factor by which earlier weights must shrink. */
static void weigh_scores(struct panel *panel, vec *scores, int keys, vec shrinking[]) {
    ptrdiff_t vectors = panel->vectors, end = keys * vectors;
    for (int v = 0; v < vectors; v++) {
        vec largest = panel->largest[v], total = vec_splat(0);
        for (ptrdiff_t i = v; i < end; i += vectors) largest = vec_max(largest, scores[i]);
        ptrdiff_t key = 0;
        for (; key + WEIGHED_VECTORS <= keys; key += WEIGHED_VECTORS)
            total += weigh_some(WEIGHED_VECTORS, scores + key * vectors + v, vectors, largest);
        for (; key < keys; key++) total += weigh_some(1, scores + key * vectors + v, 0, largest);
        shrinking[v] = weight_of(panel->largest[v] - largest);
        panel->total[v] = vec_fma(panel->total[v], shrinking[v], total);
        panel->largest[v] = largest;
    }
}

static void store_output(const struct attention *call, const struct panel *panel, vec *sums) {
    ptrdiff_t stride = call->output.row_stride, vectors = panel->vectors;
    float *to = row_at(&call->output, panel, panel->first_query);
    for (int v = 0; v < vectors; v++, to += LANES * stride) {
        vec share = 1.0F / panel->total[v];
        if (call->zero_if_masked) share = vec_choose(panel->total[v] == 0.0F, vec_splat(0), share);
        for (int i = 0; i < call->value_depth; i++) sums[i * vectors + v] *= share;
        int rows = panel->queries - v * LANES;
        for (int x = 0, left; (left = call->value_depth - x) > 0; x += LANES) {
            const float *from = (const float *)&sums[x * vectors + v];
            if (rows >= LANES && left >= LANES)
                transpose_lanes(from, vectors * LANES, LANES, LANES, to + x, stride);
            else
                transpose_lanes(from, vectors * LANES, left, rows, to + x, stride);
        }
    }
}

/* A head's vectors are shared evenly among its panels, since a narrow one multiplies slowly. */
static struct panel panel_of(const struct attention *call, size_t task) {
    int queries = attention_queries_in_lanes(call, LANES);
    size_t vectors = divide_up(queries, LANES), panels = divide_up(vectors, PANEL_VECTORS);
    size_t head = task / panels, index = task % panels;
    int first = (int)(vectors * index / panels), end = (int)(vectors * (index + 1) / panels);
    return (struct panel){(int)(head / call->heads), (int)(head % call->heads), first * LANES,
                          min_int(end * LANES, queries) - first * LANES, end - first};
}

/* Of up to LANES keys, with lanes along the depth. */
INLINE vec score_singly(const struct attention *call, const float *query, const float *key,
                        int keys) {
    vec sums[LANES] = {0};
    for (int at = 0; at < call->depth; at += LANES) {
        int lanes = call->depth - at;
        vec asked = vec_load_upto(query + at, lanes);
        UNROLL_16
        for (int k = 0; k < LANES; k++)
            if (k < keys)
                sums[k] = vec_fma(asked, vec_load_upto(key + k * call->key.row_stride + at, lanes),
                                  sums[k]);
    }
    return vec_totals(sums) * call->scale;
}

/* Gives their total. */
static float weigh_singly(const struct attention *call, const struct panel *panel, int query,
                          float *weights) {
    const float *asked = row_at(&call->query, panel, query), *keys = row_at(&call->key, panel, 0);
    for (int at = 0, left; (left = call->keys - at) > 0; at += LANES) {
        const float *from = keys + at * call->key.row_stride;
        if (left >= LANES)
            vec_store(weights + at, score_singly(call, asked, from, LANES));
        else
            vec_store(weights + at, vec_first_or(score_singly(call, asked, from, left), left,
                                                 vec_splat(-INFINITY)));
    }
    for (const struct head_matrices *mask = call->masks; mask < call->masks + ATTENTION_MAX_MASKS;
         mask++) {
        if (!mask->data) continue;
        const float *from = row_at(mask, panel, query);
        for (int key = 0; key < call->keys; key++) weights[key] += from[key * mask->column_stride];
    }
    vec largest = vec_splat(-FLT_MAX), total = vec_splat(0);
    for (int at = 0; at < call->keys; at += LANES)
        largest = vec_max(largest, vec_load(weights + at));
    largest = vec_splat(vec_largest(largest));
    for (int at = 0; at < call->keys; at += LANES) {
        vec weight = weight_of(vec_load(weights + at) - largest);
        vec_store(weights + at, weight);
        total += weight;
    }
    return vec_total(total);
}

static void attend_singly(const struct attention *call, const struct panel *panel, int query,
                          float *weights) {
    enum { WAYS = 4 }; /* keys with sums of their own, so that none waits for the last */
    float total = weigh_singly(call, panel, query, weights);
    float share = total == 0 && call->zero_if_masked ? 0 : 1 / total;
    const float *values = row_at(&call->value, panel, 0);
    float *output = row_at(&call->output, panel, query);
    ptrdiff_t stride = call->value.row_stride, keys = call->keys;
    for (int at = 0; at < call->value_depth; at += LANES) {
        int lanes = call->value_depth - at;
        vec sums[WAYS] = {0};
        ptrdiff_t key = 0;
        for (; key + WAYS <= keys; key += WAYS) {
            UNROLL
            for (int i = 0; i < WAYS; i++)
                sums[i] =
                    vec_scale_add(weights[key + i],
                                  vec_load_upto(values + (key + i) * stride + at, lanes), sums[i]);
        }
        vec sum = (sums[0] + sums[1]) + (sums[2] + sums[3]);
        for (; key < keys; key++)
            sum =
                vec_scale_add(weights[key], vec_load_upto(values + key * stride + at, lanes), sum);
        vec_store_upto(output + at, sum * share, lanes);
    }
}

static void score_keys(const struct attention *call, const struct panel *panel, const vec *queries,
                       struct range keys, vec *scores) {
    multiply(panel->vectors,
             (struct product){row_at(&call->key, panel, keys.first), call->key.row_stride, 1,
                              keys.end - keys.first, call->depth, queries, NULL, scores});
    for (int i = 0; i < ATTENTION_MAX_MASKS; i++)
        if (call->masks[i].data) add_mask(&call->masks[i], panel, keys, scores);
}

void TIERED(attention_task)(const void *plan, size_t task, float *scratch) {
    const struct attention *call = plan;
    struct panel panel = panel_of(call, task);
    vec *queries = (vec *)scratch, *sums = queries + (ptrdiff_t)call->depth * panel.vectors;
    vec *scores = sums + (ptrdiff_t)call->value_depth * panel.vectors, shrinking[PANEL_VECTORS];
    for (int v = 0; v < PANEL_VECTORS; v++) {
        panel.largest[v] = vec_splat(-FLT_MAX);
        panel.total[v] = vec_splat(call->key.data ? 0 : 1);
        shrinking[v] = vec_splat(1);
    }
    pack_queries(call, &panel, (struct range){0, call->depth}, call->scale, queries);
    size_t blocks = divide_up(call->keys, ATTENTION_KEY_BLOCK);
    int step = (int)round_up(divide_up(call->keys, blocks), TALL_TILE);
    for (int first = 0; first < call->keys; first += step) {
        struct range keys = {first, min_int(first + step, call->keys)};
        if (call->key.data) {
            score_keys(call, &panel, queries, keys, scores);
            weigh_scores(&panel, scores, keys.end - first, shrinking);
        } else {
            pack_queries(call, &panel, keys, 1, scores);
        }
        multiply(panel.vectors,
                 (struct product){row_at(&call->value, &panel, first), call->value.column_stride,
                                  call->value.row_stride, call->value_depth, keys.end - first,
                                  scores, first ? shrinking : NULL, sums});
    }
    store_output(call, &panel, sums);
    int query = panel.first_query + panel.queries;
    if (query != attention_queries_in_lanes(call, LANES)) return;
    for (; query < call->queries; query++) attend_singly(call, &panel, query, scratch);
}
