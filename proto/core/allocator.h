/* Where bodies, pixels, tensors and replies get their memory. */
#ifndef SACCADE_PROTO_CORE_ALLOCATOR_H
#define SACCADE_PROTO_CORE_ALLOCATOR_H

#include <stdbool.h>
#include <stddef.h>

enum { ALLOCATOR_ALIGNMENT = 64 };

/* Each may be called from any thread. */
struct allocator {
    /* Aligned and uninitialised; NULL when a limit or the system refuses. */
    void *(*allocate)(struct allocator *allocator, size_t bytes);
    /* memory may be NULL. */
    void (*release)(struct allocator *allocator, void *memory);
    /* Optional. Enlarges a large block without copying it. On NULL the block is as it was. */
    void *(*enlarge)(struct allocator *allocator, void *memory, size_t bytes);
    /* Optional, as a pair. Counts memory that a library takes by itself; false if a limit refuses.
     */
    bool (*reserve)(struct allocator *allocator, size_t bytes);
    void (*unreserve)(struct allocator *allocator, size_t bytes);
};

#endif
