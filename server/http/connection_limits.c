/* The limits that all connections share, from the settings and the system. */
#include "server/http/http1.h"

#include <sys/resource.h>

enum {
    OTHER_DESCRIPTORS = 64,         /* listeners, the loop's own, and files being read */
    DESCRIPTORS_PER_CONNECTION = 2, /* its socket, and a stream's spill file */
    /* Outside --max-memory, at worst: its head, what waits behind it, and its own state. */
    BYTES_PER_CONNECTION = HTTP_MAX_HEAD_BYTES + MAX_WAITING_BYTES + (8 << 10),
    BYTES_FOR_TLS = 48 << 10,
    CONNECTIONS_PART = 8, /* they may take this fraction of the process's memory */
};

/* Clients must leave descriptors for spill files, decoders and reloads. */
static int connection_limit(int64_t wanted) {
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) != 0) return (int)wanted;
    if (setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max}) == 0)
        limit.rlim_cur = limit.rlim_max;
    rlim_t reserved = OTHER_DESCRIPTORS + MAX_OVERFLOW;
    rlim_t spare = limit.rlim_cur > reserved ? limit.rlim_cur - reserved : 0;
    rlim_t allowed = spare > DESCRIPTORS_PER_CONNECTION ? spare / DESCRIPTORS_PER_CONNECTION : 1;
    return (int)(allowed < (rlim_t)wanted ? allowed : (rlim_t)wanted);
}

enum status connections_open(struct connections *all, const struct settings *settings,
                             size_t process_bytes, uv_loop_t *loop, struct error *error) {
    size_t each_bytes = BYTES_PER_CONNECTION + (*settings->tls_cert ? BYTES_FOR_TLS : 0);
    size_t affordable = process_bytes / CONNECTIONS_PART / each_bytes;
    int most = connection_limit(settings->max_connections);
    if (affordable && affordable < (size_t)most) most = (int)affordable;
    all->loop = loop;
    all->max_body_bytes = settings->max_body;
    all->clocks = (struct client_clocks){loop, (uint64_t)(settings->client_timeout_s * 1000),
                                         settings->min_client_rate};
    all->metrics->max_connections = most;
    all->backlog->on_pressure = client_clocks_hurry;
    all->backlog->context = &all->clocks;
    slots_init(&all->slots, most);
    offloads_open(&all->handshakes, loop);
    TRY(certificate_open(&all->certificate, settings, loop, error));
    return hangups_open(all, error);
}
