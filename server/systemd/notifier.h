/* Tells a service manager how the daemon is doing, by the protocol of sd_notify(3). Without
 * NOTIFY_SOCKET it does nothing. Loop thread only; never blocks, and never keeps the loop alive. */
#ifndef SACCADE_SERVER_SYSTEMD_NOTIFIER_H
#define SACCADE_SERVER_SYSTEMD_NOTIFIER_H

#include "server/service.h"

#include <sys/un.h>

enum { NOTIFIER_STATUS_BYTES = sizeof(struct error) };

enum phase { PHASE_STARTING, PHASE_READY, PHASE_RELOADING, PHASE_STOPPING };

struct notifier {
    const struct service *service; /* NULL if nobody listens */
    const struct error *failure;
    int socket;
    struct sockaddr_un address;
    socklen_t address_size;
    uv_timer_t timer;
    uint64_t ping_every_ns; /* 0 without a watchdog */
    uint64_t progress_ns;   /* when a start or a reload last got further, by the unpaused clock */
    uint64_t reload_ns;     /* when a reload was asked for, until the manager has heard */
    bool has_complained;

    /* What the manager has heard. A message that it cannot take now is made afresh later. */
    enum phase phase;
    char status[NOTIFIER_STATUS_BYTES];
    uint64_t pinged_ns, extended_ns;
};

/* The notifier must be zeroed. `failure` is read whenever the daemon is stopping. It removes the
 * protocol's variables, so call it before other threads can read any. */
void notifier_open(struct notifier *notifier, const struct service *service,
                   const struct error *failure, uv_loop_t *loop);

static inline bool notifier_is_open(const struct notifier *notifier) {
    return notifier->service;
}

/* Sends what has changed in the service, if anything has. Not before service_configure. */
void notifier_update(struct notifier *notifier);

/* For just after service_reload. */
void notifier_begin_reload(struct notifier *notifier);

#endif
