#include "tests/kernels/harness.h"

#include <math.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { MAX_BLOCKS = 128, MAX_SUBJECTS = 64 };

static uint64_t random_state;

void random_seed(uint64_t seed) {
    random_state = seed;
}

static uint32_t random_bits(void) {
    random_state = random_state * 6364136223846793005U + 1442695040888963407U;
    return (uint32_t)(random_state >> 33);
}

int random_between(int low, int high) {
    return low + (int)(random_bits() % (uint32_t)(high - low + 1));
}

int random_channels(void) {
    static const int edges[] = {1, 2, 4, 8, 16, 32, 48, 64, 128};
    if (random_between(0, 3) == 0) return random_between(1, 140);
    int channels = edges[random_between(0, LENGTH(edges) - 1)] + random_between(-1, 1);
    return channels < 1 ? 1 : channels;
}

static struct {
    void *start;
    size_t bytes;
} blocks[MAX_BLOCKS];
static int block_count;

static size_t in_whole_pages(size_t bytes) {
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    return (bytes + page - 1) / page * page;
}

void *guarded_before(size_t bytes) {
    size_t page = in_whole_pages(1);
    size_t usable = in_whole_pages(bytes);
    char *start = mmap(NULL, usable + 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (start == MAP_FAILED || block_count == MAX_BLOCKS) abort();
    mprotect(start + page, usable, PROT_READ | PROT_WRITE);
    madvise(start + page, usable, MADV_HUGEPAGE);
    blocks[block_count].start = start;
    blocks[block_count++].bytes = usable + 2 * page;
    return memset(start + page, 0xff, usable);
}

void *guarded(size_t bytes, size_t alignment) {
    bytes = (bytes + alignment - 1) / alignment * alignment;
    return (char *)guarded_before(bytes) + in_whole_pages(bytes) - bytes;
}

int mark_blocks(void) {
    return block_count;
}

void release_blocks(int mark) {
    for (; block_count > mark; block_count--)
        munmap(blocks[block_count - 1].start, blocks[block_count - 1].bytes);
}

float *floats(size_t count) {
    return guarded(count * sizeof(float), sizeof(float));
}

float *random_floats(size_t count) {
    float *values = floats(count);
    for (size_t i = 0; i < count; i++) values[i] = (float)random_bits() / 0x1p30F - 1;
    return values;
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

struct team team_of(int threads) {
    return (struct team){threads, run_on_threads};
}

double relative_error(const float *actual, const float *expected, size_t count) {
    double largest = 1; /* ReLU can leave a tiny output near zero, from inputs near one */
    double error = 0;
    for (size_t i = 0; i < count; i++) {
        if (!isnan(actual[i]) != !isnan(expected[i])) return INFINITY;
        largest = fmax(largest, fabsf(expected[i]));
        error = fmax(error, fabsf(actual[i] - expected[i]));
    }
    return error / largest;
}

static struct subject {
    const char *name;
    int checks;
    double worst[TIER_COUNT];
} subjects[MAX_SUBJECTS];
static int passed, failed;

bool judge(enum tier tier, const char *name, double error, double tolerance) {
    struct subject *subject = subjects;
    while (subject->name && strcmp(subject->name, name) != 0) subject++;
    subject->name = name;
    subject->checks++;
    subject->worst[tier] = fmax(subject->worst[tier], error);
    bool holds = error <= tolerance;
    passed += holds;
    failed += !holds;
    if (!holds) printf("FAILED %s, %s, error %.1e: ", tier_name(tier), name, error);
    return holds;
}

int report(void) {
    printf("%-18s%7s", "worst error", "checks");
    FOR_EACH_TIER(tier) printf("%10s", tier_name(tier));
    for (const struct subject *subject = subjects; subject->name; subject++) {
        printf("\n%-18s%7d", subject->name, subject->checks);
        FOR_EACH_TIER(tier) printf("%10.1e", subject->worst[tier]);
    }
    putchar('\n');
    for (enum tier tier = 0; tier < TIER_COUNT; tier++)
        if (!tier_available(tier)) printf("skipped %s: this processor lacks it\n", tier_name(tier));
    printf("kernels: %d passed, %d failed\n", passed, failed);
    return failed;
}
