/* Compares every kernel tier that this processor has with the reference, on seeded random shapes.
 *
 *     check_kernels [--seed N] [--cases N]
 *     check_kernels --bench [--threads N]      also times SuperPoint's layers
 */
#include "runtime/kernels/conv.h"
#include "tests/kernels/reference.h"

#include <math.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

/* Of the largest output. F(4x4,3x3) in float32 reaches about a tenth of this. */
#define TOLERANCE 1e-4
#define LENGTH(array) ((int)(sizeof(array) / sizeof *(array)))
enum { MAX_THREADS = 64, MAX_BLOCKS = 32 };

struct problem {
    struct conv_shape shape;
    struct conv_shape stem; /* absent if its size is 0 */
    int batch, height, width, threads;
};

static uint64_t random_state;

static uint32_t random_bits(void) {
    random_state = random_state * 6364136223846793005U + 1442695040888963407U;
    return (uint32_t)(random_state >> 33);
}

static int random_between(int low, int high) {
    return low + (int)(random_bits() % (uint32_t)(high - low + 1));
}

/* Each block ends at an inaccessible page: masked loads and stores are invisible to sanitizers. */
static struct {
    void *start;
    size_t bytes;
} blocks[MAX_BLOCKS];
static int block_count;

static void *guarded(size_t bytes, size_t alignment) {
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    bytes = (bytes + alignment - 1) / alignment * alignment;
    size_t usable = (bytes + page - 1) / page * page;
    char *start =
        mmap(NULL, usable + page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (start == MAP_FAILED || block_count == MAX_BLOCKS) abort();
    mprotect(start + usable, page, PROT_NONE);
    madvise(start, usable, MADV_HUGEPAGE);
    memset(start, 0xff, usable); /* NaN, so that anything left unwritten shows */
    blocks[block_count].start = start;
    blocks[block_count++].bytes = usable + page;
    return start + usable - bytes;
}

static void release_blocks(void) {
    for (int i = 0; i < block_count; i++) munmap(blocks[i].start, blocks[i].bytes);
    block_count = 0;
}

static float *floats(size_t count) {
    return guarded(count * sizeof(float), sizeof(float));
}

static float *random_floats(size_t count) {
    float *values = floats(count);
    for (size_t i = 0; i < count; i++) values[i] = (float)random_bits() / 0x1p30F - 1;
    return values;
}

static struct conv_weights random_weights(const struct conv_shape *shape) {
    size_t outputs = shape->out_channels;
    struct conv_weights weights = {
        .taps = random_floats(outputs * shape->in_channels * shape->size * shape->size)};
    if (random_between(0, 3)) weights.bias = random_floats(outputs);
    if (random_between(0, 1)) {
        weights.scale = random_floats(outputs);
        weights.shift = random_floats(outputs);
    }
    return weights;
}

struct helper {
    pthread_t thread;
    void (*work)(void *, int);
    void *context;
    int index;
};

static void *run_helper(void *argument) {
    struct helper *helper = argument;
    helper->work(helper->context, helper->index);
    return NULL;
}

static void run_on_threads(int threads, void (*work)(void *, int), void *context) {
    struct helper helpers[MAX_THREADS];
    for (int i = 1; i < threads; i++) {
        helpers[i] = (struct helper){.work = work, .context = context, .index = i};
        if (pthread_create(&helpers[i].thread, NULL, run_helper, &helpers[i])) abort();
    }
    work(context, 0);
    for (int i = 1; i < threads; i++) pthread_join(helpers[i].thread, NULL);
}

/* A problem with its random data. */
struct instance {
    struct problem problem;
    struct conv_weights weights, stem_weights;
    const float *input;
    int middle_height, middle_width;
    size_t input_floats, output_floats; /* per item */
};

static struct instance instantiate(const struct problem *p) {
    struct instance made = {*p, random_weights(&p->shape), .middle_height = p->height,
                            .middle_width = p->width};
    int channels = p->shape.in_channels;
    if (p->stem.size) {
        made.stem_weights = random_weights(&p->stem);
        made.middle_height = reference_side(&p->stem, p->height);
        made.middle_width = reference_side(&p->stem, p->width);
        channels = p->stem.in_channels;
    }
    made.input_floats = (size_t)p->height * p->width * channels;
    made.output_floats = (size_t)reference_side(&p->shape, made.middle_height) *
                         reference_side(&p->shape, made.middle_width) * p->shape.out_channels;
    made.input = random_floats(made.input_floats * p->batch);
    return made;
}

static const struct conv_filter *pack(enum tier tier, const struct conv_shape *shape,
                                      const struct conv_weights *weights) {
    return conv_filter_pack(guarded(conv_filter_bytes(tier, shape), CONV_ALIGNMENT), tier, shape,
                            weights);
}

static struct conv_call prepare(const struct instance *instance, enum tier tier) {
    const struct problem *p = &instance->problem;
    struct conv_call call = {.filter = pack(tier, &p->shape, &instance->weights),
                             .stem = p->stem.size ? pack(tier, &p->stem, &instance->stem_weights)
                                                  : NULL,
                             .input = instance->input,
                             .output = floats(instance->output_floats * p->batch),
                             .batch = p->batch,
                             .height = p->height,
                             .width = p->width,
                             .threads = p->threads};
    call.scratch = guarded(conv_scratch_bytes(&call), CONV_ALIGNMENT);
    return call;
}

static const float *expected_output(const struct instance *instance) {
    const struct problem *p = &instance->problem;
    float *output = floats(instance->output_floats * p->batch);
    float *middle =
        floats((size_t)instance->middle_height * instance->middle_width * p->shape.in_channels);
    for (int item = 0; item < p->batch; item++) {
        const float *input = instance->input + item * instance->input_floats;
        if (p->stem.size) {
            reference_conv(&p->stem, &instance->stem_weights, input, p->height, p->width, middle);
            input = middle;
        }
        reference_conv(&p->shape, &instance->weights, input, instance->middle_height,
                       instance->middle_width, output + item * instance->output_floats);
    }
    return output;
}

static double relative_error(const float *actual, const float *expected, size_t count) {
    double largest = 1; /* ReLU can leave a tiny output near zero, from inputs near one */
    double error = 0;
    for (size_t i = 0; i < count; i++) {
        if (isnan(actual[i])) return INFINITY;
        largest = fmax(largest, fabsf(expected[i]));
        error = fmax(error, fabsf(actual[i] - expected[i]));
    }
    return error / largest;
}

static bool last_item_is_same_alone(const struct instance *instance, struct conv_call call) {
    size_t last = call.batch - 1;
    const float *together = call.output + last * instance->output_floats;
    call.input += last * instance->input_floats;
    call.output = floats(instance->output_floats);
    call.batch = call.threads = 1;
    conv_run(&call, run_on_threads);
    return memcmp(together, call.output, instance->output_floats * sizeof(float)) == 0;
}

/* Bugs live in remainders, so channel counts gather around the vector, panel and block widths. */
static int random_channels(void) {
    static const int edges[] = {1, 4, 8, 16, 32, 48, 64, 128};
    if (random_between(0, 2) == 0) return random_between(1, 140);
    int channels = edges[random_between(0, LENGTH(edges) - 1)] + random_between(-1, 1);
    return channels < 1 ? 1 : channels;
}

static struct conv_shape random_shape(int in_channels) {
    struct conv_shape shape = {.in_channels = in_channels, .size = 1};
    shape.out_channels = random_channels();
    shape.relu = random_between(0, 1);
    if (random_between(0, 3)) {
        shape.size = 3;
        shape.padding = random_between(0, 3) > 0;
        shape.pool = random_between(0, 2) == 0;
    }
    return shape;
}

static struct problem random_problem(void) {
    for (;;) {
        struct problem p = {.batch = random_between(1, 3)};
        bool wide = random_between(0, 3) == 0;
        p.height = random_between(1, wide ? 6 : 19);
        p.width = random_between(1, wide ? 110 : 19);
        p.threads = random_between(1, 3);
        p.shape = random_shape(random_between(0, 2) ? random_channels() : random_between(1, 4));
        struct conv_shape next = random_shape(p.shape.out_channels);
        int side = p.height < p.width ? p.height : p.width;
        if (random_between(0, 1) && conv_can_be_stem(&p.shape, &next)) {
            p.stem = p.shape;
            p.shape = next;
            side = reference_side(&p.stem, side);
        }
        if (side > 0 && reference_side(&p.shape, side) > 0) return p;
    }
}

static void describe(const struct problem *p) {
    printf("%dx%dx%-4d ", p->batch, p->height, p->width);
    if (p->stem.size) printf("%d(pad %d)->", p->stem.in_channels, p->stem.padding);
    printf("%d->%d %dx%d pad %d%s%s", p->shape.in_channels, p->shape.out_channels, p->shape.size,
           p->shape.size, p->shape.padding, p->shape.relu ? " relu" : "",
           p->shape.pool ? " pool" : "");
}

static int check(int cases) {
    int passed = 0;
    int failed = 0;
    double worst[TIER_COUNT] = {0};
    for (int i = 0; i < cases; i++) {
        struct problem problem = random_problem();
        struct instance instance = instantiate(&problem);
        const float *expected = expected_output(&instance);
        for (enum tier tier = 0; tier < TIER_COUNT; tier++) {
            if (!tier_available(tier)) continue;
            struct conv_call call = prepare(&instance, tier);
            conv_run(&call, run_on_threads);
            double error =
                relative_error(call.output, expected, instance.output_floats * call.batch);
            bool same_alone = last_item_is_same_alone(&instance, call);
            worst[tier] = fmax(worst[tier], error);
            if (error <= TOLERANCE && same_alone) {
                passed++;
                continue;
            }
            failed++;
            printf("FAILED %s, case %d: ", tier_name(tier), i);
            describe(&problem);
            printf(": error %.1e%s\n", error, same_alone ? "" : ", and it depends on the batch");
        }
        release_blocks();
    }
    for (enum tier tier = 0; tier < TIER_COUNT; tier++) {
        if (tier_available(tier))
            printf("%-9s worst error %.1e of the largest output\n", tier_name(tier), worst[tier]);
        else
            printf("%-9s skipped: this processor lacks it\n", tier_name(tier));
    }
    printf("kernels: %d passed, %d failed\n", passed, failed);
    return failed;
}

static double best_time_ms(const struct conv_call *call) {
    double best = INFINITY;
    for (int run = 0; run < 7; run++) {
        struct timespec start;
        struct timespec end;
        clock_gettime(CLOCK_MONOTONIC, &start);
        conv_run(call, run_on_threads);
        clock_gettime(CLOCK_MONOTONIC, &end);
        best = fmin(best, (double)(end.tv_sec - start.tv_sec) * 1e3 +
                              (double)(end.tv_nsec - start.tv_nsec) / 1e6);
    }
    return best;
}

static double direct_flops(const struct conv_shape *shape, const struct problem *p) {
    return 2.0 * p->height * p->width * shape->in_channels * shape->out_channels * shape->size *
           shape->size;
}

static void bench(int threads) {
    static const struct problem layers[] = {
        {{1, 64, 3, 1, true, false}, {0}, 1, 480, 640, 0},
        {{64, 64, 3, 1, true, true}, {0}, 1, 480, 640, 0},
        {{64, 64, 3, 1, true, true}, {1, 64, 3, 1, true, false}, 1, 480, 640, 0},
        {{64, 64, 3, 1, true, false}, {0}, 1, 240, 320, 0},
        {{128, 128, 3, 1, true, true}, {0}, 1, 120, 160, 0},
        {{128, 256, 3, 1, true, false}, {0}, 1, 60, 80, 0},
        {{256, 256, 1, 0, false, false}, {0}, 1, 60, 80, 0},
        {{256, 65, 1, 0, false, false}, {0}, 1, 60, 80, 0},
    };
    printf("\nBest of 7 on %d thread(s), with the GFLOP/s that direct convolution would need:\n",
           threads);
    for (int i = 0; i < LENGTH(layers); i++) {
        struct problem p = layers[i];
        p.threads = threads;
        struct instance instance = instantiate(&p);
        double flops = direct_flops(&p.shape, &p) + direct_flops(&p.stem, &p);
        for (enum tier tier = 0; tier < TIER_COUNT; tier++) {
            if (!tier_available(tier)) continue;
            struct conv_call call = prepare(&instance, tier);
            double ms = best_time_ms(&call);
            printf("%s %6.2f ms %4.0f | ", tier_name(tier), ms, flops / ms / 1e6);
        }
        describe(&p);
        putchar('\n');
        release_blocks();
    }
}

int main(int argc, char **argv) {
    long seed = (long)time(NULL);
    long cases = 300;
    long threads = 1;
    bool timed = false;
    for (int i = 1; i < argc; i++) {
        long *number = strcmp(argv[i], "--seed") == 0      ? &seed
                       : strcmp(argv[i], "--cases") == 0   ? &cases
                       : strcmp(argv[i], "--threads") == 0 ? &threads
                                                           : NULL;
        if (number && i + 1 < argc)
            *number = strtol(argv[++i], NULL, 10);
        else if (strcmp(argv[i], "--bench") == 0)
            timed = true;
        else
            cases = 0;
    }
    if (cases < 1 || threads < 1 || threads > MAX_THREADS) {
        fputs("usage: check_kernels [--seed N] [--cases N] [--bench] [--threads 1..64]\n", stderr);
        return 2;
    }
    printf("seed %ld\n", seed);
    fflush(stdout);
    random_state = (uint64_t)seed;
    if (check((int)cases)) return 1;
    if (timed) bench((int)threads);
    return 0;
}
