#include "runtime/memory/pool.h"
#include "tests/unit/unit.h"

#include <pthread.h>

#define MIB ((size_t)1 << 20)

static void *take(struct pool *pool, size_t bytes) {
    return pool_allocator(pool)->allocate(pool_allocator(pool), bytes);
}

static void give(struct pool *pool, void *memory) {
    pool_allocator(pool)->release(pool_allocator(pool), memory);
}

TEST(blocks_of_every_size_are_aligned_and_usable) {
    struct pool *pool = pool_create(64 * MIB, 64 * MIB);
    for (size_t bytes = 0; bytes < 8 * MIB; bytes = bytes * 3 + 1) {
        char *block = take(pool, bytes);
        ck_assert_uint_eq((uintptr_t)block % ALLOCATOR_ALIGNMENT, 0);
        memset(block, 1, bytes);
        give(pool, block);
    }
    ck_assert_uint_eq(pool_usage(pool).live_bytes, 0);
    pool_destroy(pool);
}

TEST(an_enlarged_block_keeps_its_bytes_and_is_never_held_twice) {
    struct pool *pool = pool_create(32 * MIB, 0);
    struct allocator *allocator = pool_allocator(pool);
    char *block = take(pool, 20 * MIB);
    block[0] = block[20 * MIB - 1] = 42;
    block = allocator->enlarge(allocator, block, 25 * MIB);
    block = allocator->enlarge(allocator, block, 29 * MIB);
    block[29 * MIB - 1] = 1;
    ck_assert_ptr_null(allocator->enlarge(allocator, block, 33 * MIB));
    ck_assert_uint_eq(pool_least_refusal(pool, 0).shortfall_bytes,
                      4 * MIB); /* its class is 36 MiB */
    ck_assert(block[0] == 42 && block[20 * MIB - 1] == 42);
    give(pool, block);
    ck_assert_uint_eq(pool_usage(pool).live_bytes, 0);
    pool_destroy(pool);
}

TEST(a_freed_block_serves_a_similar_size_but_not_a_much_smaller_one) {
    struct pool *pool = pool_create(64 * MIB, 64 * MIB);
    char *first = take(pool, 4 * MIB);
    first[0] = 42;
    give(pool, first);
    char *small = take(pool, MIB);
    char *similar = take(pool, 3 * MIB);
    ck_assert_ptr_eq(similar, first);
    ck_assert_int_eq(similar[0], 42); /* The pages were kept, not mapped again. */
    ck_assert_uint_eq(pool_usage(pool).cached_bytes, 0);
    give(pool, small);
    give(pool, similar);
    pool_destroy(pool);
}

TEST(the_cache_stays_within_its_bound_over_many_sizes) {
    struct pool *pool = pool_create(1024 * MIB, 8 * MIB);
    for (int round = 0; round < 2000; round++) {
        give(pool, take(pool, 1 + random_bits() % (12 * MIB)));
        ck_assert_uint_le(pool_usage(pool).cached_bytes, 8 * MIB);
    }
    pool_trim(pool);
    ck_assert_uint_eq(pool_usage(pool).cached_bytes, 0);
    pool_destroy(pool);
}

TEST(the_limit_evicts_the_cache_and_then_refuses) {
    struct pool *pool = pool_create(10 * MIB, 10 * MIB);
    give(pool, take(pool, 3 * MIB));
    void *large = take(pool, 8 * MIB);
    ck_assert_ptr_nonnull(large);
    ck_assert_uint_eq(pool_usage(pool).cached_bytes, 0);
    ck_assert_ptr_null(take(pool, 3 * MIB));
    ck_assert_ptr_null(take(pool, SIZE_MAX));

    give(pool, large);
    pool_destroy(pool);
}

TEST(refusals_are_remembered_for_a_while) {
    struct pool *pool = pool_create(10 * MIB, 0);
    struct allocator *allocator = pool_allocator(pool);
    ck_assert(allocator->reserve(allocator, 8 * MIB));
    ck_assert(!allocator->reserve(allocator, 3 * MIB));
    ck_assert(!allocator->reserve(allocator, 11 * MIB));
    ck_assert_uint_eq(pool_least_refusal(pool, 0).block_bytes, 3 * MIB);
    ck_assert_uint_eq(pool_least_refusal(pool, 0).shortfall_bytes, MIB);
    ck_assert_uint_eq(pool_least_refusal(pool, 1).block_bytes, 11 * MIB);
    ck_assert_uint_eq(pool_least_refusal(pool, 2).block_bytes, 0);
    for (int i = 0; i < 64; i++) ck_assert_ptr_null(take(pool, 20 * MIB));
    ck_assert_uint_ge(pool_least_refusal(pool, 2).block_bytes, 20 * MIB);
    ck_assert_uint_eq(pool_least_refusal(pool, 1).block_bytes, 0);
    allocator->unreserve(allocator, 8 * MIB);
    ck_assert_uint_eq(pool_usage(pool).live_bytes, 0);
    pool_destroy(pool);
}

static void *churn(void *pool) {
    for (size_t round = 0; round < 2000; round++) {
        size_t bytes = sizeof(pthread_t) + round * 7919 % (256 << 10);
        volatile pthread_t *block = take(pool, bytes);
        *block = pthread_self();
        sched_yield();
        if (*block != pthread_self()) return pool;
        give(pool, (void *)block);
    }
    return NULL;
}

TEST(threads_never_share_a_block) {
    struct pool *pool = pool_create(64 * MIB, MIB);
    pthread_t threads[4];
    for (int i = 0; i < LENGTH(threads); i++) pthread_create(&threads[i], NULL, churn, pool);
    for (int i = 0; i < LENGTH(threads); i++) {
        void *collision;
        pthread_join(threads[i], &collision);
        ck_assert_ptr_null(collision);
    }
    ck_assert_uint_eq(pool_usage(pool).live_bytes, 0);
    pool_destroy(pool);
}
