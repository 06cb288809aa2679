#include "runtime/graph/passes/cpu_layers.h"

#include "runtime/cpu/counting.h"
#include "runtime/cpu/shape.h"
#include "runtime/os/clock.h"

#include <pthread.h>
#include <string.h>

enum { LIBTORCH = CONV_METHOD_COUNT, LEAST_ROUNDS = 2, MOST_ROUNDS = 8, MAX_VERDICTS = 4096 };
enum { IMAGE_CHANNELS = 3, CACHED_BYTES = 1 << 20 };
#define TIMING_BUDGET_NS (500 * NS_PER_MS)

static const double closest_rival = 1.35; /* of the lowest estimate; a dearer method is not timed */
static const double least_cycles = 1.5e6; /* a shorter layer is not worth its timing */
static const double most_timed_cycles = 5e6;
/* A rival must win clearly, so that noise seldom decides. libtorch must win by far, since there an
 * answer's last digits follow the thread count. */
static const double own_handicap = 1.1, libtorch_handicap = 2;

struct candidate {
    int method; /* an enum conv_method, or LIBTORCH */
    double estimate;
    const struct conv_filter *filter;
    uint64_t best_ns;
};

/* The lowest estimate first. */
struct candidates {
    struct candidate list[CONV_METHOD_COUNT + 1];
    int count;
};

/* The kernels' vectors run along the output's channels, and so are mostly empty with few of them.
 */
static bool may_lose_to_libtorch(const struct conv_shape *shape, enum tier tier) {
    bool has_thin_groups = shape->groups > 1 && shape->out_channels / shape->groups < 4;
    return tier == TIER_PORTABLE || shape->out_channels < 8 || has_thin_groups;
}

/* Timing one layer keeps its weights in the cache, which flatters a method that has more of them.
 */
static void drop_unlikely(struct candidates *found, const struct conv_shape *shape,
                          enum tier tier) {
    const struct candidate favourite = found->list[0];
    size_t most_bytes = max_size(conv_filter_bytes(tier, shape, favourite.method), CACHED_BYTES);
    int kept = 0;
    for (const struct candidate *one = found->list; one < found->list + found->count; one++)
        if (one->estimate <= favourite.estimate * closest_rival &&
            conv_filter_bytes(tier, shape, one->method) <= most_bytes)
            found->list[kept++] = *one;
    found->count = kept;
}

/* Its gain is too small to show in a short timing, so it takes the direct method's place by the
 * estimate alone, on the tier where that has been measured. */
static bool prefers_strassen(const struct optimiser *optimiser, const struct layer *layer) {
    /* Its weights are 7/4 the size, which only enough pixels and a small enough model repay. */
    enum { LEAST_PIXELS = 96, LEAST_ITEM_ROWS = 32, MOST_KEPT_BYTES = 640 << 20 };
    const double margin = 1.05;
    const struct cpu_layers *cpu = optimiser->layers->context;
    const struct view *input = layer->input->view;
    enum tier tier = optimiser->tuning->tier;
    int64_t pixels = (int64_t)conv_output_height(&layer->shape, layer->height) *
                     conv_output_width(&layer->shape, layer->width);
    if (tier != TIER_AVX2 || !layer->was_run || pixels < LEAST_PIXELS ||
        cpu->kept_bytes > MOST_KEPT_BYTES || !conv_method_suits(&layer->shape, CONV_STRASSEN))
        return false;
    /* Each item's odd row wastes half of a pair. */
    if (layer->form.is_linear &&
        view_count(input) / input->shape[0] < (int64_t)LEAST_ITEM_ROWS * layer->shape.in_channels)
        return false;
    return conv_estimate(tier, &layer->shape, CONV_STRASSEN, layer->height, layer->width) * margin <
           conv_estimate(tier, &layer->shape, CONV_DIRECT, layer->height, layer->width);
}

static struct candidates list_candidates(const struct optimiser *optimiser,
                                         const struct layer *layer) {
    const struct engine_tuning *tuning = optimiser->tuning;
    struct candidates found = {0};
    /* The direct method reads an image's planes, and can be the next layer's stem. */
    int last = layer->shape.in_channels <= IMAGE_CHANNELS ? CONV_DIRECT : (int)tuning->last_method;
    int left_out =
        last >= CONV_STRASSEN && prefers_strassen(optimiser, layer) ? CONV_DIRECT : CONV_STRASSEN;
    for (int method = 0; method < CONV_METHOD_COUNT; method++) {
        if (method == left_out) continue;
        if (!conv_method_suits(&layer->shape, method) || (found.count && method > last)) continue;
        struct candidate own = {method, conv_estimate(tuning->tier, &layer->shape, method,
                                                      layer->height, layer->width)};
        int at = found.count++;
        for (; at && found.list[at - 1].estimate > own.estimate; at--)
            found.list[at] = found.list[at - 1];
        found.list[at] = own;
    }
    drop_unlikely(&found, &layer->shape, tuning->tier);
    if (may_lose_to_libtorch(&layer->shape, tuning->tier) && !layer_spreads(&layer->form))
        found.list[found.count++].method = LIBTORCH;
    return found;
}

/* Filters share blocks of whole huge pages, since each run reads them all and would miss the TLB at
 * every small page. A small model's are not worth a block. */
static void *keep_filter(const struct optimiser *optimiser, size_t bytes) {
    enum { HUGE_PAGE_BYTES = 2 << 20, HEADER_BYTES = 4 << 10 /* left for the allocator */ };
    struct cpu_layers *cpu = optimiser->layers->context;
    struct arena *arena = &optimiser->graph->arena;
    bytes = round_up(bytes, KERNEL_ALIGNMENT);
    cpu->kept_bytes += bytes;
    if (cpu->kept_bytes < HUGE_PAGE_BYTES / 2) return cpu->allocate(arena, bytes);
    if (bytes > cpu->spare_bytes) {
        size_t wanted = max_size(bytes + HEADER_BYTES, cpu->kept_bytes / 4);
        size_t size = round_up(wanted, HUGE_PAGE_BYTES) - HEADER_BYTES;
        char *block = cpu->allocate(arena, size);
        if (size - bytes < cpu->spare_bytes) return block;
        cpu->spare = block;
        cpu->spare_bytes = size;
    }
    cpu->spare += bytes;
    cpu->spare_bytes -= bytes;
    return cpu->spare - bytes;
}

static const struct conv_filter *pack(struct optimiser *optimiser, bool is_kept,
                                      const struct layer *layer, enum conv_method method) {
    const struct cpu_layers *cpu = optimiser->layers->context;
    enum tier tier = optimiser->tuning->tier;
    size_t bytes = conv_filter_bytes(tier, &layer->shape, method);
    void *memory =
        is_kept ? keep_filter(optimiser, bytes) : cpu->allocate(&optimiser->scratch, bytes);
    return conv_filter_pack(memory, tier, &layer->shape, method, &layer->weights);
}

/* Only a strip of a large map is timed, of rows that every tile divides. */
static int timed_height(const struct layer *layer, double cycles) {
    enum { TILED_ROWS = 12 };
    const struct conv_axis *y = &layer->shape.y;
    int strips =
        max_int(1, (int)(layer->height * most_timed_cycles / cycles) / (TILED_ROWS * y->stride));
    int rows = (strips * TILED_ROWS - 1) * y->stride + axis_reach(y) - 2 * y->padding;
    return rows > 0 ? min_int(layer->height, rows) : layer->height;
}

static float *ones(struct optimiser *optimiser, size_t pixels, size_t channels) {
    const struct cpu_layers *cpu = optimiser->layers->context;
    float *values = cpu->allocate(&optimiser->scratch, pixels * channels * sizeof(float));
    for (size_t i = 0; i < pixels * channels; i++) values[i] = 1;
    return values;
}

static struct conv_chain make_trial(struct optimiser *optimiser, const struct layer *layer,
                                    struct candidates *candidates) {
    const struct cpu_layers *cpu = optimiser->layers->context;
    const struct conv_shape *shape = &layer->shape;
    int height = timed_height(layer, candidates->list[0].estimate);
    size_t outputs =
        (size_t)conv_output_height(shape, height) * conv_output_width(shape, layer->width);
    struct conv_chain trial = {
        .length = 1,
        .input = ones(optimiser, (size_t)height * layer->width, shape->in_channels),
        .batch = 1,
        .height = height,
        .width = layer->width,
        .residual = shape->adds ? ones(optimiser, outputs, shape->out_channels) : NULL,
        .output = ones(optimiser, outputs, shape->out_channels),
        .gate = shape->gated ? ones(optimiser, 1, shape->in_channels) : NULL,
        .team = cpu->team};
    size_t scratch_bytes = 0;
    for (struct candidate *one = candidates->list; one < candidates->list + candidates->count;
         one++) {
        one->best_ns = UINT64_MAX;
        if (one->method == LIBTORCH) continue;
        trial.filters[0] = one->filter = pack(optimiser, false, layer, one->method);
        scratch_bytes = max_size(scratch_bytes, conv_scratch_bytes(&trial));
    }
    trial.scratch = cpu->allocate(&optimiser->scratch, scratch_bytes);
    return trial;
}

static double handicapped(const struct candidates *candidates, int i) {
    const struct candidate *one = &candidates->list[i];
    return (double)one->best_ns * (!i                        ? 1
                                   : one->method == LIBTORCH ? libtorch_handicap
                                                             : own_handicap);
}

/* Best times, in turns. It goes on for as long as the favourite is behind. */
static int race(struct optimiser *optimiser, const struct layer *layer,
                struct candidates *candidates) {
    struct cpu_layers *cpu = optimiser->layers->context;
    const struct engine_tuning *tuning = optimiser->tuning;
    struct conv_chain trial = make_trial(optimiser, layer, candidates);
    tuning->reserve_cpu(tuning->context);
    arena_defer(&optimiser->scratch, tuning->release_cpu, tuning->context);
    int leader = 0;
    for (int round = 1; round <= MOST_ROUNDS && (round <= LEAST_ROUNDS || leader); round++) {
        leader = 0;
        for (int i = 0; i < candidates->count; i++) {
            struct candidate *one = &candidates->list[i];
            uint64_t start_ns = clock_now_ns();
            trial.filters[0] = one->filter;
            if (one->filter)
                conv_run(&trial);
            else
                cpu->run_in_libtorch(layer, trial.input, trial.height, trial.width);
            uint64_t took_ns = clock_now_ns() - start_ns;
            cpu->timed_ns += took_ns;
            if (took_ns < one->best_ns) one->best_ns = took_ns;
            if (handicapped(candidates, i) < handicapped(candidates, leader)) leader = i;
        }
    }
    return candidates->list[leader].method;
}

/* What the process has timed, so that a reload keeps the same bits, and like layers are timed once.
 */
static struct verdict {
    int key[LAYER_KEY_INTS + 1];
    int method;
} verdicts[MAX_VERDICTS];
static int verdict_count;
static pthread_mutex_t verdicts_lock = PTHREAD_MUTEX_INITIALIZER;

/* Takes the method of an earlier verdict with that key. Failing that, keeps this one if asked to.
 */
static bool share_verdict(struct verdict *verdict, bool keeps) {
    pthread_mutex_lock(&verdicts_lock);
    int i = 0;
    while (i < verdict_count && memcmp(verdicts[i].key, verdict->key, sizeof verdict->key) != 0)
        i++;
    bool is_known = i < verdict_count;
    if (is_known)
        verdict->method = verdicts[i].method;
    else if (keeps && verdict_count < MAX_VERDICTS)
        verdicts[verdict_count++] = *verdict;
    pthread_mutex_unlock(&verdicts_lock);
    return is_known;
}

static int choose_method(struct optimiser *optimiser, const struct layer *layer) {
    const struct cpu_layers *cpu = optimiser->layers->context;
    struct candidates candidates = list_candidates(optimiser, layer);
    struct verdict verdict = {.method = candidates.list[0].method};
    if (!optimiser->tuning->is_timed || !layer->was_run || candidates.count == 1 ||
        candidates.list[0].estimate < least_cycles)
        return verdict.method;
    layer_key(layer, verdict.key);
    verdict.key[LAYER_KEY_INTS] = optimiser->tuning->last_method;
    if (share_verdict(&verdict, false)) return verdict.method;
    if (cpu->timed_ns < TIMING_BUDGET_NS) verdict.method = race(optimiser, layer, &candidates);
    share_verdict(&verdict, true);
    return verdict.method;
}

static bool pack_for_cpu(struct optimiser *optimiser, const struct layer *layer,
                         const struct filter *before, struct filter *filter) {
    (void)before;
    int method = choose_method(optimiser, layer);
    if (method != LIBTORCH) filter->on_cpu = pack(optimiser, true, layer, method);
    return method != LIBTORCH;
}

struct layer_device cpu_layer_device(struct cpu_layers *context) {
    return (struct layer_device){conv_supported, pack_for_cpu, context};
}
