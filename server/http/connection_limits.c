/* The limits that all connections share, from the settings and the system. */
#include "server/http/connection_private.h"

#include <sys/resource.h>

enum {
    OTHER_DESCRIPTORS = 64,         /* listeners, the loop's own, and files being read */
    DESCRIPTORS_PER_CONNECTION = 2, /* its socket, and a stream's spill file */
    /* Outside --max-memory, at worst: its head, what waits behind it, and its own state. */
    BYTES_PER_CONNECTION = HTTP_MAX_HEAD_BYTES + MAX_WAITING_BYTES + (8 << 10),
    CONNECTIONS_PART = 8, /* they may take this fraction of the process's memory */
    BACKLOG_PART = 4,     /* of --max-memory */
};

/* Clients must leave descriptors for spill files, decoders and reloads. */
static int connection_limit(int64_t wanted) {
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) != 0) return (int)wanted;
    if (setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max}) == 0)
        limit.rlim_cur = limit.rlim_max;
    rlim_t reserved = OTHER_DESCRIPTORS + MAX_GUESTS;
    rlim_t spare = limit.rlim_cur > reserved ? limit.rlim_cur - reserved : 0;
    rlim_t allowed = spare > DESCRIPTORS_PER_CONNECTION ? spare / DESCRIPTORS_PER_CONNECTION : 1;
    return (int)(allowed < (rlim_t)wanted ? allowed : (rlim_t)wanted);
}

enum status connections_configure(struct connections *all, struct service *service, uv_loop_t *loop,
                                  struct error *error) {
    const struct settings *settings = service->settings;
    size_t affordable = service->budget.memory_bytes / CONNECTIONS_PART / BYTES_PER_CONNECTION;
    offloads_open(&all->offloads, loop);
    all->service = service;
    all->loop = loop;
    all->pool = service->config.pool;
    all->max_body_bytes = settings->max_body;
    all->timeout_ms = (uint64_t)(settings->client_timeout_s * 1000);
    all->min_rate = settings->min_client_rate;
    all->max_count = connection_limit(settings->max_connections);
    if (affordable && affordable < (size_t)all->max_count) all->max_count = (int)affordable;
    all->backlog.max_bytes = pool_usage(all->pool).limit_bytes / BACKLOG_PART;
    place_init(all);
    TRY(hangups_open(all, error));
    return streams_configure(&all->streams, loop, settings, service, error);
}
