#include "runtime/memory/pool.h"

#include "runtime/memory/poison.h"

#include "proto/core/text.h"

#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>

enum {
    MAPPED_BYTES = 32 << 10, /* malloc recycles smaller blocks without faults */
    HUGE_PAGE_BYTES = 2 << 20,
    MAX_CACHED_BLOCKS = 256, /* bounds the search */
    KEPT_REFUSALS = 64,
    WASTED_PART = 16,
};

/* Precedes the caller's memory. */
struct block {
    _Alignas(ALLOCATOR_ALIGNMENT) size_t bytes; /* this header included */
    struct block *next;
    void *from_malloc;
};

struct pool {
    struct allocator allocator; /* first, so that it converts to the pool */
    size_t limit_bytes, cache_bytes;
    pthread_mutex_t lock;
    struct pool_usage usage;
    struct block *cached; /* most recently freed first */
    struct pool_refusal refusals[KEPT_REFUSALS];
};

/* Eight classes to each doubling, so that similar sizes share blocks. */
static size_t block_bytes(size_t wanted) {
    size_t bytes = wanted + sizeof(struct block);
    size_t step = ALLOCATOR_ALIGNMENT;
    while (bytes >= MAPPED_BYTES && step * 16 <= bytes) step *= 2;
    return (bytes + step - 1) / step * step;
}

static struct block *block_create(size_t bytes) {
    struct block *block;
    if (bytes < MAPPED_BYTES) {
        /* aligned_alloc would pass by the thread's cache, and take a lock. */
        char *memory = malloc(bytes + ALLOCATOR_ALIGNMENT);
        if (!memory) return NULL;
        block = (struct block *)(memory + -(uintptr_t)memory % ALLOCATOR_ALIGNMENT);
        block->from_malloc = memory;
    } else {
        block = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if (block == MAP_FAILED) return NULL;
        if (bytes >= HUGE_PAGE_BYTES) madvise(block, bytes, MADV_HUGEPAGE);
    }
    block->bytes = bytes;
    return block;
}

/* Called without the lock, since unmapping a large block takes milliseconds. */
static void destroy_blocks(struct block *block) {
    while (block) {
        struct block *next = block->next;
        ASAN_UNPOISON_MEMORY_REGION(block, block->bytes);
        if (block->bytes < MAPPED_BYTES)
            free(block->from_malloc);
        else
            munmap(block, block->bytes);
        block = next;
    }
}

/* Unlinks and returns the oldest blocks, leaving at most `bytes` cached. */
static struct block *evict_down_to(struct pool *pool, size_t bytes) {
    struct block **link = &pool->cached;
    size_t kept = 0;
    for (int count = 0; *link && count < MAX_CACHED_BLOCKS && (*link)->bytes <= bytes - kept;
         count++) {
        kept += (*link)->bytes;
        link = &(*link)->next;
    }
    struct block *evicted = *link;
    *link = NULL;
    pool->usage.cached_bytes = kept;
    return evicted;
}

/* The smallest that fits, unless more than half of it would be wasted, or enough of the limit to
 * decide whether an item fits. */
static struct block *take_cached(struct pool *pool, size_t bytes) {
    size_t affordable = pool->limit_bytes / WASTED_PART;
    size_t most = bytes + (bytes < affordable ? bytes : affordable);
    struct block **best = NULL;
    for (struct block **link = &pool->cached; *link; link = &(*link)->next) {
        size_t size = (*link)->bytes;
        if (size >= bytes && size <= most && (!best || size < (*best)->bytes)) best = link;
    }
    if (!best) return NULL;
    struct block *block = *best;
    *best = block->next;
    pool->usage.cached_bytes -= block->bytes;
    return block;
}

/* Counts `bytes` more as live, for a block that will then have `whole_bytes`, unless that would
 * pass the limit. Unlocks the pool. */
static bool charge_and_unlock(struct pool *pool, size_t bytes, size_t whole_bytes) {
    size_t spare = pool->limit_bytes - pool->usage.live_bytes;
    bool fits = bytes <= spare;
    if (fits) {
        pool->usage.live_bytes += bytes;
        spare -= bytes;
    } else {
        pool->refusals[pool->usage.refusals++ % KEPT_REFUSALS] =
            (struct pool_refusal){whole_bytes, bytes - spare};
    }
    struct block *evicted = pool->usage.cached_bytes > spare ? evict_down_to(pool, spare) : NULL;
    pthread_mutex_unlock(&pool->lock);
    destroy_blocks(evicted);
    return fits;
}

static bool reserve(struct allocator *allocator, size_t bytes) {
    struct pool *pool = (struct pool *)allocator;
    pthread_mutex_lock(&pool->lock);
    return charge_and_unlock(pool, bytes, bytes);
}

static void unreserve(struct allocator *allocator, size_t bytes) {
    struct pool *pool = (struct pool *)allocator;
    pthread_mutex_lock(&pool->lock);
    pool->usage.live_bytes -= bytes;
    pthread_mutex_unlock(&pool->lock);
}

/* The caller's memory in a block. If the system gave none, `charged_bytes` are taken back. */
static void *hand_out(struct pool *pool, struct block *block, size_t wanted, size_t charged_bytes) {
    if (!block) {
        unreserve(&pool->allocator, charged_bytes);
        return NULL;
    }
    ASAN_POISON_MEMORY_REGION(block + 1, block->bytes - sizeof *block);
    ASAN_UNPOISON_MEMORY_REGION(block + 1, wanted);
    return block + 1;
}

static void *allocate(struct allocator *allocator, size_t wanted) {
    struct pool *pool = (struct pool *)allocator;
    if (wanted > SIZE_MAX / 4) return NULL;
    size_t bytes = block_bytes(wanted);

    pthread_mutex_lock(&pool->lock);
    struct block *block = bytes >= MAPPED_BYTES ? take_cached(pool, bytes) : NULL;
    if (block) bytes = block->bytes;
    if (!charge_and_unlock(pool, bytes, bytes)) return NULL;
    return hand_out(pool, block ? block : block_create(bytes), wanted, bytes);
}

/* The pages move onto a fresh mapping, because sanitizers follow mmap but not mremap. */
static struct block *block_enlarge(struct block *block, size_t bytes) {
    size_t old_bytes = block->bytes;
    struct block *larger = block_create(bytes);
    if (!larger) return NULL;
    ASAN_UNPOISON_MEMORY_REGION(block, old_bytes);
    if (mremap(block, old_bytes, bytes, MREMAP_MAYMOVE | MREMAP_FIXED, larger) == MAP_FAILED)
        return NULL; /* the kernel may have unmapped `larger`, and another thread reused it */
    larger->bytes = bytes;
    return larger;
}

static void *enlarge(struct allocator *allocator, void *memory, size_t wanted) {
    struct pool *pool = (struct pool *)allocator;
    struct block *block = (struct block *)memory - 1;
    if (wanted > SIZE_MAX / 4 || block->bytes < MAPPED_BYTES) return NULL;
    size_t bytes = block_bytes(wanted);
    if (bytes <= block->bytes) return hand_out(pool, block, wanted, 0);
    size_t added = bytes - block->bytes;
    pthread_mutex_lock(&pool->lock);
    if (!charge_and_unlock(pool, added, bytes)) return NULL;
    return hand_out(pool, block_enlarge(block, bytes), wanted, added);
}

static void release(struct allocator *allocator, void *memory) {
    if (!memory) return;
    struct pool *pool = (struct pool *)allocator;
    struct block *block = (struct block *)memory - 1;
    struct block *unwanted = block;
    block->next = NULL;
    ASAN_POISON_MEMORY_REGION(memory, block->bytes - sizeof *block);

    pthread_mutex_lock(&pool->lock);
    pool->usage.live_bytes -= block->bytes;
    if (block->bytes >= MAPPED_BYTES && block->bytes <= pool->cache_bytes) {
        block->next = pool->cached;
        pool->cached = block;
        unwanted = evict_down_to(pool, pool->cache_bytes);
    }
    pthread_mutex_unlock(&pool->lock);
    destroy_blocks(unwanted);
}

struct pool *pool_create(size_t limit_bytes, size_t cache_bytes) {
    struct pool *pool = malloc(sizeof *pool);
    if (!pool) return NULL;
    *pool = (struct pool){.allocator = {allocate, release, enlarge, reserve, unreserve},
                          .limit_bytes = limit_bytes,
                          .cache_bytes = cache_bytes,
                          .usage.limit_bytes = limit_bytes};
    pthread_mutex_init(&pool->lock, NULL);
    return pool;
}

void pool_destroy(struct pool *pool) {
    pool_trim(pool);
    pthread_mutex_destroy(&pool->lock);
    free(pool);
}

struct allocator *pool_allocator(struct pool *pool) {
    return &pool->allocator;
}

struct pool_usage pool_usage(struct pool *pool) {
    pthread_mutex_lock(&pool->lock);
    struct pool_usage usage = pool->usage;
    pthread_mutex_unlock(&pool->lock);
    return usage;
}

size_t pool_most_charged(size_t bytes) {
    return 2 * (bytes + bytes / 8);
}

void pool_trim(struct pool *pool) {
    pthread_mutex_lock(&pool->lock);
    struct block *evicted = evict_down_to(pool, 0);
    pthread_mutex_unlock(&pool->lock);
    destroy_blocks(evicted);
}

struct pool_refusal pool_least_refusal(struct pool *pool, uint64_t since) {
    struct pool_refusal least = {0};
    pthread_mutex_lock(&pool->lock);
    uint64_t end = pool->usage.refusals;
    for (uint64_t i = since; i < end && end - since <= KEPT_REFUSALS; i++) {
        struct pool_refusal refusal = pool->refusals[i % KEPT_REFUSALS];
        if (i == since || refusal.block_bytes < least.block_bytes)
            least.block_bytes = refusal.block_bytes;
        if (i == since || refusal.shortfall_bytes < least.shortfall_bytes)
            least.shortfall_bytes = refusal.shortfall_bytes;
    }
    pthread_mutex_unlock(&pool->lock);
    return least;
}

void pool_explain_excess(struct pool *pool, struct error *error) {
    char limit[24];
    error_set(error, ST_ITEM_TOO_LARGE,
              "this item needs more memory than --max-memory (%s) leaves it; send a smaller one, "
              "or raise --max-memory",
              text_from_bytes(pool->limit_bytes, limit));
}
