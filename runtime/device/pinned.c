#include "runtime/device/pinned.h"

#include "runtime/memory/poison.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

enum { UNIT_BYTES = PINNED_MIN_BYTES };

/* Blocks tile a region. Only the entry of a block's first unit means anything. */
struct block {
    uint32_t units;
    bool is_used;
};

struct region {
    struct device device; /* a copy, since the region may outlive the GPU's workers */
    char *memory;
    uint32_t units, used_blocks;
    struct region *next;
    struct block blocks[];
};

struct pinned {
    struct allocator allocator; /* first, so that it converts to the whole */
    struct allocator *fallback;
    pthread_mutex_t lock;
    struct region *regions;
    uint64_t overflow_bytes;
};

/* First fit. Free neighbours are joined on the way. */
static char *take_from(struct region *region, uint32_t units) {
    for (uint32_t at = 0; at < region->units; at += region->blocks[at].units) {
        struct block *block = &region->blocks[at];
        if (block->is_used) continue;
        while (at + block->units < region->units && !block[block->units].is_used)
            block->units += block[block->units].units;
        if (block->units < units) continue;
        if (block->units > units) block[units] = (struct block){block->units - units};
        *block = (struct block){units, true};
        region->used_blocks++;
        return region->memory + (size_t)at * UNIT_BYTES;
    }
    return NULL;
}

/* With the lock held. */
static struct region *region_of(const struct pinned *pinned, const void *memory) {
    struct region *region = pinned->regions;
    while (region &&
           (uintptr_t)memory - (uintptr_t)region->memory >= (size_t)region->units * UNIT_BYTES)
        region = region->next;
    return region;
}

/* 0 if the block is the fallback's. */
static size_t block_bytes(struct pinned *pinned, void *memory, bool frees) {
    size_t bytes = 0;
    pthread_mutex_lock(&pinned->lock);
    struct region *region = region_of(pinned, memory);
    if (region) {
        struct block *block = &region->blocks[((char *)memory - region->memory) / UNIT_BYTES];
        bytes = (size_t)block->units * UNIT_BYTES;
        if (frees) ASAN_POISON_MEMORY_REGION(memory, bytes);
        block->is_used = !frees;
        region->used_blocks -= frees;
    }
    pthread_mutex_unlock(&pinned->lock);
    return bytes;
}

static void *allocate(struct allocator *allocator, size_t bytes) {
    struct pinned *pinned = (struct pinned *)allocator;
    struct allocator *fallback = pinned->fallback;
    size_t units = bytes / UNIT_BYTES + (bytes % UNIT_BYTES > 0);
    if (bytes < PINNED_MIN_BYTES || units > UINT32_MAX) return fallback->allocate(fallback, bytes);
    if (!fallback->reserve(fallback, units * UNIT_BYTES)) return NULL;
    char *memory = NULL;
    pthread_mutex_lock(&pinned->lock);
    for (struct region *region = pinned->regions; region && !memory; region = region->next)
        memory = take_from(region, (uint32_t)units);
    if (!memory) pinned->overflow_bytes += bytes;
    pthread_mutex_unlock(&pinned->lock);
    if (memory) {
        ASAN_UNPOISON_MEMORY_REGION(memory, bytes);
        return memory;
    }
    fallback->unreserve(fallback, units * UNIT_BYTES);
    return fallback->allocate(fallback, bytes);
}

static void release(struct allocator *allocator, void *memory) {
    struct pinned *pinned = (struct pinned *)allocator;
    size_t bytes = block_bytes(pinned, memory, true);
    if (bytes)
        pinned->fallback->unreserve(pinned->fallback, bytes);
    else
        pinned->fallback->release(pinned->fallback, memory);
}

/* A pinned block cannot be remapped, so it is copied. */
static void *enlarge(struct allocator *allocator, void *memory, size_t bytes) {
    struct pinned *pinned = (struct pinned *)allocator;
    size_t old_bytes = block_bytes(pinned, memory, false);
    if (!old_bytes) return pinned->fallback->enlarge(pinned->fallback, memory, bytes);
    ASAN_UNPOISON_MEMORY_REGION(memory, old_bytes);
    if (bytes <= old_bytes) return memory;
    void *larger = allocate(allocator, bytes);
    if (!larger) return NULL;
    memcpy(larger, memory, old_bytes);
    release(allocator, memory);
    return larger;
}

static bool reserve(struct allocator *allocator, size_t bytes) {
    struct allocator *fallback = ((struct pinned *)allocator)->fallback;
    return fallback->reserve(fallback, bytes);
}

static void unreserve(struct allocator *allocator, size_t bytes) {
    struct allocator *fallback = ((struct pinned *)allocator)->fallback;
    fallback->unreserve(fallback, bytes);
}

struct pinned *pinned_create(struct allocator *fallback) {
    struct pinned *pinned = malloc(sizeof *pinned);
    if (!pinned) return NULL;
    *pinned = (struct pinned){{allocate, release, enlarge, reserve, unreserve}, fallback};
    pthread_mutex_init(&pinned->lock, NULL);
    return pinned;
}

/* Without entering its GPU, this thread would make a context on the first one. */
static void unpin(struct region *region) {
    struct device *device = &region->device;
    struct error ignored;
    device->enter(device, &ignored);
    ASAN_UNPOISON_MEMORY_REGION(region->memory, (size_t)region->units * UNIT_BYTES);
    device->staging->release(device->staging, region->memory);
    free(region);
}

void pinned_destroy(struct pinned *pinned) {
    if (!pinned) return;
    for (struct region *region; (region = pinned->regions); unpin(region))
        pinned->regions = region->next;
    pthread_mutex_destroy(&pinned->lock);
    free(pinned);
}

struct allocator *pinned_allocator(struct pinned *pinned) {
    return &pinned->allocator;
}

/* With the lock held. It leads to NULL if there is none. */
static struct region **link_to(struct pinned *pinned, int ordinal) {
    struct region **link = &pinned->regions;
    while (*link && (*link)->device.ordinal != ordinal) link = &(*link)->next;
    return link;
}

enum status pinned_add(struct pinned *pinned, struct device *device, size_t bytes,
                       struct error *error) {
    pthread_mutex_lock(&pinned->lock);
    bool has_one = *link_to(pinned, device->ordinal);
    pthread_mutex_unlock(&pinned->lock);
    if (has_one) return ST_OK;
    uint32_t units = (uint32_t)(bytes / UNIT_BYTES);
    struct region *region = malloc(sizeof *region + sizeof(struct block) * units);
    char *memory =
        region ? device->staging->allocate(device->staging, (size_t)units * UNIT_BYTES) : NULL;
    if (!memory) {
        free(region);
        return FAIL_MEMORY(error);
    }
    *region = (struct region){*device, memory, units};
    region->blocks[0] = (struct block){units};
    pthread_mutex_lock(&pinned->lock);
    *link_to(pinned, device->ordinal) = region;
    pthread_mutex_unlock(&pinned->lock);
    return ST_OK;
}

void pinned_remove(struct pinned *pinned, int ordinal) {
    pthread_mutex_lock(&pinned->lock);
    struct region **link = link_to(pinned, ordinal);
    struct region *idle = *link && !(*link)->used_blocks ? *link : NULL;
    if (idle) *link = idle->next;
    pthread_mutex_unlock(&pinned->lock);
    if (idle) unpin(idle);
}

bool pinned_holds(struct pinned *pinned, const void *memory) {
    if (!pinned) return false;
    pthread_mutex_lock(&pinned->lock);
    bool holds = region_of(pinned, memory);
    pthread_mutex_unlock(&pinned->lock);
    return holds;
}

uint64_t pinned_overflow_bytes(struct pinned *pinned) {
    pthread_mutex_lock(&pinned->lock);
    uint64_t bytes = pinned->overflow_bytes;
    pthread_mutex_unlock(&pinned->lock);
    return bytes;
}
