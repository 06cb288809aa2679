/* Tells a service manager how the daemon is doing, by the protocol of sd_notify(3). Without
 * NOTIFY_SOCKET it does nothing. Loop thread only; never blocks, and never keeps the loop alive. */
#ifndef SACCADE_SERVER_SYSTEMD_NOTIFIER_H
#define SACCADE_SERVER_SYSTEMD_NOTIFIER_H

#include "server/access/access.h"
#include "server/monitoring/watchdog.h"

#include <sys/un.h>

enum { NOTIFIER_STATUS_BYTES = sizeof(struct error) };

enum notifier_phase { PHASE_STARTING, PHASE_READY, PHASE_RELOADING, PHASE_STOPPING };

/* The owner sets the first part and zeroes the rest. */
struct notifier {
    const struct settings *settings;
    const struct registry *registry;
    const struct watchdog *watchdog;
    const struct error *failure; /* read whenever the daemon is stopping */

    bool is_open;                /* a manager listens */
    const struct access *access; /* since the first reload */
    int socket;
    struct sockaddr_un address;
    socklen_t address_size;
    uv_timer_t timer;
    uint64_t ping_every_ns; /* 0 without a watchdog */
    uint64_t progress_ns;   /* when a start or a reload last got further, by the unpaused clock */
    uint64_t reload_ns;     /* when a reload was asked for, until the manager has heard */
    bool has_warned;

    /* What the manager has heard. A message that it cannot take now is made afresh later. */
    enum notifier_phase phase;
    char status[NOTIFIER_STATUS_BYTES];
    uint64_t pinged_ns, extended_ns;
};

/* It removes the protocol's variables, so call it before other threads can read any. */
void notifier_open(struct notifier *notifier, uv_loop_t *loop);

/* Sends what has changed, if anything has. */
void notifier_update(struct notifier *notifier);

/* For when the registry and these tokens have just begun to reload. */
void notifier_begin_reload(struct notifier *notifier, const struct access *access);

#endif
