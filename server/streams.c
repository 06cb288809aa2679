#include "server/streams.h"

#include "runtime/clock.h"

enum {
    MAX_WINDOW_BYTES = 128 << 20,
    WINDOWS_IN_MEMORY = 16,
    MAX_ITEMS_IN_CODECS = 8,
};

/* For each device one batch runs while the next forms, and every codec thread has an item. */
static int full_window(const struct fleet_config *fleet) {
    int devices = fleet->gpus.count > 1 ? fleet->gpus.count : 1;
    int in_codecs = fleet->threads < MAX_ITEMS_IN_CODECS ? fleet->threads : MAX_ITEMS_IN_CODECS;
    return 2 * fleet->tuning.max_batch * devices + 2 * in_codecs;
}

enum status streams_configure(struct streams *all, uv_loop_t *loop, const struct settings *settings,
                              const struct service *service, struct error *error) {
    size_t memory =
        settings->max_memory ? (size_t)settings->max_memory : service->budget.memory_bytes;
    size_t share = memory / WINDOWS_IN_MEMORY;
    *all =
        (struct streams){.loop = loop,
                         .first_window_items = service->config.fleet.tuning.max_batch,
                         .window_items = full_window(&service->config.fleet),
                         .window_bytes = share < MAX_WINDOW_BYTES ? share : MAX_WINDOW_BYTES,
                         /* The other half is for the client to read the last lines. */
                         .drain_grace_ns = (uint64_t)(settings->drain_timeout_s * NS_PER_S / 2),
                         /* The other half is for single requests, which cannot wait. */
                         .max_running = settings->max_queue > 1 ? (int)settings->max_queue / 2 : 1};
    TAILQ_INIT(&all->windows);
    return spill_space_init(&all->spill, loop, settings->spill_folder, settings->max_spill, error);
}
