/* An allocator over host memory that was pinned once, which a GPU can copy to and from with no copy
 * on the host. A small block, or one for which there is no room, comes from the fallback. Every
 * block counts against the fallback's limit. Any thread. */
#ifndef SACCADE_RUNTIME_DEVICE_PINNED_H
#define SACCADE_RUNTIME_DEVICE_PINNED_H

#include "runtime/device/device.h"

#include <stdint.h>

/* Below this, a batch's rows cross sooner together, through the staging ring, than one by one. */
enum { PINNED_MIN_BYTES = 16 << 10 };

struct pinned;

/* It has no pinned memory yet. The fallback must have every optional member. NULL on failure. */
struct pinned *pinned_create(struct allocator *fallback);
/* Every block must have been released. pinned may be NULL. */
void pinned_destroy(struct pinned *pinned);

struct allocator *pinned_allocator(struct pinned *pinned);

/* Pins a region for that GPU, unless it has one. Any GPU may use it. It blocks, and is for one
 * thread at a time. */
enum status pinned_add(struct pinned *pinned, struct device *device, size_t bytes,
                       struct error *error);
/* Unpins that GPU's region, unless a block of it is still in use. It blocks. */
void pinned_remove(struct pinned *pinned, int ordinal);

/* pinned may be NULL. */
bool pinned_holds(struct pinned *pinned, const void *memory);

/* Of the blocks for which there was no room. */
uint64_t pinned_overflow_bytes(struct pinned *pinned);

#endif
