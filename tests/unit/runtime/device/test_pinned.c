#include "runtime/device/pinned.h"
#include "runtime/memory/pool.h"
#include "tests/unit/unit.h"

static const size_t unit = PINNED_MIN_BYTES, region_bytes = (size_t)8 * PINNED_MIN_BYTES;

struct fixture {
    struct pool *pool;
    struct pinned *pinned;
    struct allocator *allocator;
    struct device device;
};

static enum status enter(struct device *device, struct error *error) {
    (void)device, (void)error;
    return ST_OK;
}

static struct fixture create(size_t limit_bytes) {
    struct fixture made = {pool_create(limit_bytes, 0),
                           .device = {.staging = test_allocator, .enter = enter}};
    struct error error;
    made.pinned = pinned_create(pool_allocator(made.pool));
    made.allocator = pinned_allocator(made.pinned);
    ck_assert_int_eq(pinned_add(made.pinned, &made.device, region_bytes, &error), ST_OK);
    return made;
}

static void destroy(struct fixture *fixture) {
    ck_assert_uint_eq(pool_usage(fixture->pool).live_bytes, 0);
    pinned_destroy(fixture->pinned);
    pool_destroy(fixture->pool);
}

static char *take(const struct fixture *fixture, size_t bytes) {
    return fixture->allocator->allocate(fixture->allocator, bytes);
}

static void give(const struct fixture *fixture, void *memory) {
    fixture->allocator->release(fixture->allocator, memory);
}

TEST(blocks_never_overlap_and_join_again_once_free) {
    struct fixture fixture = create(1 << 20);
    struct {
        char *memory;
        size_t bytes;
    } held[5] = {0};
    for (int round = 0; round < 500; round++) {
        int i = (int)(random_bits() % LENGTH(held));
        for (size_t at = 0; at < held[i].bytes; at += 4099) ck_assert_int_eq(held[i].memory[at], i);
        give(&fixture, held[i].memory);
        held[i].bytes = 1 + random_bits() % (3 * unit);
        held[i].memory = memset(take(&fixture, held[i].bytes), i, held[i].bytes);
    }
    for (int i = 0; i < LENGTH(held); i++) give(&fixture, held[i].memory);
    char *whole = take(&fixture, region_bytes);
    ck_assert(pinned_holds(fixture.pinned, whole) &&
              !pinned_holds(fixture.pinned, whole + region_bytes));
    give(&fixture, whole);
    destroy(&fixture);
}

TEST(a_block_with_no_room_is_ordinary_memory_and_is_counted) {
    struct fixture fixture = create(1 << 20);
    char *small = take(&fixture, unit - 1);
    char *first = take(&fixture, region_bytes - unit);
    char *second = take(&fixture, unit + 1);
    ck_assert(!pinned_holds(fixture.pinned, small) && pinned_holds(fixture.pinned, first));
    ck_assert(second && !pinned_holds(fixture.pinned, second));
    ck_assert_uint_eq(pinned_overflow_bytes(fixture.pinned), unit + 1);
    give(&fixture, small);
    give(&fixture, first);
    give(&fixture, second);
    destroy(&fixture);
}

TEST(pinned_blocks_count_against_the_memory_limit) {
    struct fixture fixture = create(3 * unit);
    char *first = take(&fixture, 2 * unit);
    ck_assert(first && !take(&fixture, 2 * unit));
    give(&fixture, first);
    destroy(&fixture);
}

TEST(a_block_keeps_its_bytes_as_it_grows_out_of_the_region) {
    struct fixture fixture = create(1 << 20);
    char *block = memset(take(&fixture, unit), 7, unit);
    for (size_t bytes = 2 * unit; bytes <= 2 * region_bytes; bytes *= 2) {
        block = fixture.allocator->enlarge(fixture.allocator, block, bytes);
        ck_assert(block[0] == 7 && block[unit - 1] == 7);
    }
    ck_assert(!pinned_holds(fixture.pinned, block));
    give(&fixture, block);
    destroy(&fixture);
}

TEST(a_region_stays_while_a_reply_is_in_it) {
    struct fixture fixture = create(1 << 20);
    char *reply = take(&fixture, unit);
    pinned_remove(fixture.pinned, 0);
    ck_assert(pinned_holds(fixture.pinned, reply));
    give(&fixture, reply);
    pinned_remove(fixture.pinned, 0);
    ck_assert(!pinned_holds(fixture.pinned, reply));
    destroy(&fixture);
}
