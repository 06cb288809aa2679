#include "server/streams.h"

#include "runtime/clock.h"

enum { MAX_WINDOW_BYTES = 128 << 20, WINDOWS_IN_MEMORY = 16 };

enum status streams_configure(struct streams *all, uv_loop_t *loop, const struct settings *settings,
                              const struct service *service, struct error *error) {
    size_t memory =
        settings->max_memory ? (size_t)settings->max_memory : service->budget.memory_bytes;
    size_t share = memory / WINDOWS_IN_MEMORY;
    *all =
        (struct streams){.loop = loop,
                         .window_bytes = share < MAX_WINDOW_BYTES ? share : MAX_WINDOW_BYTES,
                         /* The other half is for the client to read the last lines. */
                         .drain_grace_ns = (uint64_t)(settings->drain_timeout_s * NS_PER_S / 2),
                         /* The other half is for single requests, which cannot wait. */
                         .max_running = settings->max_queue > 1 ? (int)settings->max_queue / 2 : 1};
    TAILQ_INIT(&all->windows);
    return spill_space_init(&all->spill, loop, settings->spill_folder, settings->max_spill, error);
}
