#include "server/request/stream/streams.h"

#include "runtime/os/clock.h"

enum {
    MAX_WINDOW_BYTES = 128 << 20,
    WINDOWS_IN_MEMORY = 16,
    /* Each stream has one window of files and one of results, so all of them get a quarter. */
    SHARED_WINDOWS_PART = 8,
    /* Outside --max-memory, at worst: what waits to be unpacked, and small results. */
    BYTES_PER_STREAM = 2 << 20,
    STREAMS_PART = 16, /* they may take this fraction of the process's memory */
    MIN_STREAMS = 16,
};

enum status streams_check_room(const struct streams *all, struct error *error) {
    if (all->count < all->max_count) return ST_OK;
    return FAIL(error, ST_TOO_MANY_CONNECTIONS,
                "all %d streams that this machine has memory for are open; retry shortly",
                all->max_count);
}

void streams_count(struct streams *all, int change) {
    all->count += change;
    size_t share = all->memory_bytes / SHARED_WINDOWS_PART / (all->count ? all->count : 1);
    all->window_bytes = share < all->max_window_bytes ? share : all->max_window_bytes;
}

enum status streams_configure(struct streams *all, uv_loop_t *loop, const struct settings *settings,
                              const struct service *service, struct error *error) {
    size_t memory =
        settings->max_memory ? (size_t)settings->max_memory : service->budget.memory_bytes;
    size_t share = memory / WINDOWS_IN_MEMORY;
    size_t affordable = service->budget.memory_bytes / STREAMS_PART / BYTES_PER_STREAM;
    *all =
        (struct streams){.loop = loop,
                         .memory_bytes = memory,
                         .max_count = affordable > MIN_STREAMS ? (int)affordable : MIN_STREAMS,
                         .max_window_bytes = share < MAX_WINDOW_BYTES ? share : MAX_WINDOW_BYTES,
                         /* The other half is for the client to read the last lines. */
                         .drain_grace_ns = (uint64_t)(settings->drain_timeout_s * NS_PER_S / 2),
                         /* The other half is for single requests, which cannot wait. */
                         .max_running = settings->max_queue > 1 ? (int)settings->max_queue / 2 : 1};
    streams_count(all, 0);
    TAILQ_INIT(&all->windows);
    return spill_space_init(&all->spill, loop, settings->spill_folder, settings->max_spill, error);
}
