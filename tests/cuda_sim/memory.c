/* The simulated runtime's pinned and device memory, and who may be using it. */
#include "tests/cuda_sim/state.h"

#include <stdlib.h>

#define DEVICE_BIT ((uintptr_t)1 << 62)
enum { PINNED = -1 };

struct range {
    uintptr_t start, end;
};

static struct block {
    struct range range;
    void *bytes;
    int gpu; /* or PINNED */
    struct block *next;
} * blocks;

/* By tasks that the host does not know to be done. */
static struct use {
    struct range range;
    int stream;
    uint64_t task;
    bool writes;
    struct use *next;
} * uses;

static bool overlap(struct range a, struct range b) {
    return a.start < b.end && b.start < a.end;
}

static void forget_finished_uses(void) {
    for (struct use **link = &uses; *link;) {
        struct use *use = *link;
        if (use->task > sim.known.tasks[use->stream]) {
            link = &use->next;
            continue;
        }
        *link = use->next;
        free(use);
    }
}

static void check_inside_block(struct range range, int gpu) {
    for (const struct block *block = blocks; block; block = block->next)
        if (block->gpu == gpu && block->range.start <= range.start && range.end <= block->range.end)
            return;
    if (gpu == PINNED) sim_mistake("an asynchronous copy used pageable memory");
    sim_mistake("GPU %d was given memory that is not its own", gpu);
}

void memory_use(cudaStream_t stream, const void *address, size_t bytes, bool writes,
                bool on_device) {
    struct range range = {(uintptr_t)address, (uintptr_t)address + bytes};
    if (!bytes) return;
    check_inside_block(range, on_device ? stream->gpu : PINNED);
    forget_finished_uses();
    for (const struct use *use = uses; use; use = use->next) {
        if (!overlap(use->range, range)) continue;
        /* The host fills or reads a slot between its copies, so no stream's order is enough. */
        if (!on_device) sim_mistake("a staging slot was reused before its event");
        bool ordered = use->stream == stream->id || use->task <= stream->after.tasks[use->stream];
        if ((writes || use->writes) && !ordered)
            sim_mistake("two streams used device memory with no event between them");
    }
    struct use *use = malloc(sizeof *use);
    if (!use) abort();
    *use = (struct use){range, stream->id, stream->after.tasks[stream->id] + 1, writes, uses};
    uses = use;
}

void *sim_host_address(const void *device_address) {
    return (char *)device_address - ((uintptr_t)device_address & DEVICE_BIT);
}

static size_t used_bytes(int gpu) {
    size_t used = 0;
    for (const struct block *block = blocks; block; block = block->next)
        if (block->gpu == gpu) used += block->range.end - block->range.start;
    return used;
}

cudaError_t cudaMemGetInfo(size_t *free, size_t *total) {
    LOCKED;
    *total = (size_t)sim_setting("SIM_MEMORY_MB", 8192) << 20;
    *free = *total - used_bytes(sim_current_gpu());
    return cudaSuccess;
}

static cudaError_t allocate(void **memory, size_t bytes, int gpu, long limit_mb) {
    bool fits = used_bytes(gpu) + bytes <= (size_t)limit_mb << 20;
    const char *kind = gpu == PINNED ? "pin" : "malloc";
    state_trace(sim_current_gpu(), fits ? kind : "refused", state_now_ns(), bytes);
    if (!fits) return state_report(cudaErrorMemoryAllocation);

    struct block *block = malloc(sizeof *block);
    char *real = calloc(1, bytes);
    if (!block || !real) abort();
    *memory = gpu == PINNED ? real : real + DEVICE_BIT;
    *block = (struct block){{(uintptr_t)*memory, (uintptr_t)*memory + bytes}, real, gpu, blocks};
    blocks = block;
    return cudaSuccess;
}

static void release(void *memory) {
    struct block **link = &blocks;
    while (*link && (*link)->range.start != (uintptr_t)memory) link = &(*link)->next;
    struct block *block = *link;
    if (!block) sim_mistake("memory was freed that CUDA did not give");
    forget_finished_uses();
    for (const struct use *use = uses; use; use = use->next)
        if (overlap(use->range, block->range) && !sim.failures[sim_current_gpu()])
            sim_mistake("memory was freed while a stream may be using it");
    *link = block->next;
    free(block->bytes);
    free(block);
}

cudaError_t cudaMalloc(void **memory, size_t bytes) {
    LOCKED;
    return allocate(memory, bytes, sim_current_gpu(), sim_setting("SIM_MEMORY_MB", 8192));
}

cudaError_t cudaFree(void *memory) {
    LOCKED;
    uint64_t start_ns = state_now_ns();
    cudaError_t code = streams_drain(sim_current_gpu());
    release(memory);
    state_trace(sim_current_gpu(), "free", start_ns, 0);
    return state_report(code);
}

cudaError_t cudaHostAlloc(void **memory, size_t bytes, unsigned flags) {
    LOCKED;
    if (sim_thread_serves()) sim_mistake("memory was pinned while serving");
    if (flags != cudaHostAllocPortable) sim_mistake("pinned memory must be portable, and no more");
    cudaError_t code = allocate(memory, bytes, PINNED, sim_setting("SIM_PINNED_MB", 2048));
    sim.live_objects += code == cudaSuccess;
    return code;
}

cudaError_t cudaFreeHost(void *memory) {
    LOCKED;
    release(memory);
    sim.live_objects--;
    return cudaSuccess;
}
