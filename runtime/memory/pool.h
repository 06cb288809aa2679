/* The bounded caching allocator. Large blocks are kept when freed, so that a warm request causes no
 * page faults, and the total is limited, so that a large one is refused before the kernel kills the
 * process. Any thread. */
#ifndef SACCADE_RUNTIME_MEMORY_POOL_H
#define SACCADE_RUNTIME_MEMORY_POOL_H

#include "proto/core/allocator.h"
#include "proto/core/status.h"

#include <stdint.h>

struct pool;

struct pool_usage {
    size_t limit_bytes, live_bytes, cached_bytes;
    uint64_t refusals;
};

struct pool_refusal {
    size_t block_bytes, shortfall_bytes;
};

/* Live and cached blocks together stay within limit_bytes. NULL if there is no memory. */
struct pool *pool_create(size_t limit_bytes, size_t cache_bytes);
/* Every block must have been released. */
void pool_destroy(struct pool *pool);

struct allocator *pool_allocator(struct pool *pool);
struct pool_usage pool_usage(struct pool *pool);

/* The most that large blocks of so many bytes in all can count against the limit. */
size_t pool_most_charged(size_t bytes);

/* Gives the cached blocks back to the system. */
void pool_trim(struct pool *pool);

/* The least of each figure among the refusals after the first `since`. Zeros if there were none, or
 * more than are remembered. */
struct pool_refusal pool_least_refusal(struct pool *pool, uint64_t since);

/* Sets ST_ITEM_TOO_LARGE, for an item that is known not to fit even alone. */
void pool_explain_excess(struct pool *pool, struct error *error);

#endif
