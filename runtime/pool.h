/* The bounded caching allocator. Large blocks are kept when freed, so that a warm request causes no
 * page faults, and the total is limited, so that a large one is refused before the kernel kills the
 * process. Any thread. */
#ifndef SACCADE_RUNTIME_POOL_H
#define SACCADE_RUNTIME_POOL_H

#include "proto/allocator.h"
#include "proto/status.h"

struct pool;

struct pool_usage {
    size_t live_bytes, cached_bytes;
    size_t shortfall_bytes; /* how much the last block that was refused lacked */
};

/* Live and cached blocks together stay within limit_bytes. NULL if there is no memory. */
struct pool *pool_create(size_t limit_bytes, size_t cache_bytes);
/* Every block must have been released. */
void pool_destroy(struct pool *pool);

struct allocator *pool_allocator(struct pool *pool);
struct pool_usage pool_usage(struct pool *pool);

/* Gives the cached blocks back to the system. */
void pool_trim(struct pool *pool);

/* Call after a request that met ST_OUT_OF_MEMORY has released what it held. It becomes
 * ST_ITEM_TOO_LARGE if others hold too little for a retry to help. Other errors are left alone. */
void pool_explain_refusal(struct pool *pool, struct error *error);

#endif
