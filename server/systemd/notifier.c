#include "server/systemd/notifier.h"

#include "proto/core/printable.h"
#include "proto/core/text.h"
#include "runtime/log/log.h"
#include "runtime/os/clock.h"
#include "server/timer.h"

#include <errno.h>
#include <inttypes.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    NS_PER_US = 1000,
    US_PER_S = 1000000,
    PINGS_PER_WATCHDOG = 3,
    EXTEND_EVERY_MS = 1000,
    EXTEND_BY_S = 30,
    RETRY_MS = 100,
};

static enum notifier_phase current_phase(const struct notifier *notifier) {
    if (notifier->registry->is_draining) return PHASE_STOPPING;
    if (!notifier->registry->table.has_started) return PHASE_STARTING;
    bool reloads =
        notifier->phase == PHASE_RELOADING &&
        (registry_is_reloading(notifier->registry) || access_is_reloading(notifier->access));
    return notifier->reload_ns || reloads ? PHASE_RELOADING : PHASE_READY;
}

static bool is_loading(enum notifier_phase phase) {
    return phase == PHASE_STARTING || phase == PHASE_RELOADING;
}

static void describe(const struct notifier *notifier, enum notifier_phase phase,
                     char status[NOTIFIER_STATUS_BYTES]) {
    const struct watchdog *watchdog = notifier->watchdog;
    const struct error *failure =
        watchdog_sees_hang(watchdog) ? &watchdog->hang : notifier->failure;
    const struct entry *loading = notifier->registry->loader.entry;
    const struct model_counts *counts = &notifier->registry->table.counts;
    if (failure->status != ST_OK)
        snprintf(status, NOTIFIER_STATUS_BYTES, "%s", failure->message);
    else if (phase == PHASE_STOPPING)
        snprintf(status, NOTIFIER_STATUS_BYTES, "Finishing the requests that have begun");
    else if (is_loading(phase) && !loading)
        snprintf(status, NOTIFIER_STATUS_BYTES, phase == PHASE_STARTING ? "Starting" : "Reloading");
    else
        snprintf(status, NOTIFIER_STATUS_BYTES, "%s%s: %d loaded, %d failing",
                 loading ? "Loading " : "Serving", loading ? loading->source.name : "",
                 counts->loaded, counts->failing);
}

/* Progress is the beginning of a load, or of one of its runs. */
static bool makes_progress(struct notifier *notifier) {
    uint64_t load_began_ns = notifier->registry->loader.began_ns;
    struct longest_run run = watchdog_longest_run(notifier->watchdog);
    if (run.is_loading && run.began_ns > notifier->progress_ns)
        notifier->progress_ns = run.began_ns;
    if (load_began_ns > notifier->progress_ns) notifier->progress_ns = load_began_ns;
    uint64_t limit_ns = (uint64_t)(notifier->settings->hang_timeout_s * NS_PER_S);
    return !watchdog_sees_hang(notifier->watchdog) &&
           clock_unpaused_ns() < notifier->progress_ns + limit_ns;
}

static void write_extension(struct buffer *message, double seconds) {
    buffer_printf(message, "EXTEND_TIMEOUT_USEC=%" PRIu64 "\n", (uint64_t)(seconds * US_PER_S));
}

static void write_phase(struct buffer *message, const struct notifier *notifier,
                        enum notifier_phase phase) {
    if (phase == PHASE_RELOADING && notifier->reload_ns)
        buffer_printf(message, "RELOADING=1\nMONOTONIC_USEC=%" PRIu64 "\n",
                      notifier->reload_ns / NS_PER_US);
    if (phase == notifier->phase) return;
    if (phase == PHASE_READY) buffer_append_text(message, "READY=1\n");
    if (phase != PHASE_STOPPING) return;
    buffer_append_text(message, "STOPPING=1\n");
    write_extension(message, notifier->settings->drain_timeout_s + EXTEND_BY_S);
}

/* A newline in a model's name would begin another field. */
static void write_status(struct buffer *message, const char *status) {
    char shown[PRINTABLE_BYTES];
    buffer_append_text(message, "STATUS=");
    while (*status) buffer_append_text(message, printable_next(&status, shown));
    buffer_append_text(message, "\n");
}

/* The socket is not connected, since a manager that executes itself anew may bind another. */
static bool send_message(struct notifier *notifier, const struct buffer *message) {
    if (message->failed) return false;
    if (!message->size ||
        sendto(notifier->socket, message->data, message->size, MSG_DONTWAIT | MSG_NOSIGNAL,
               (const struct sockaddr *)&notifier->address, notifier->address_size) >= 0)
        return true;
    if (errno == EAGAIN || notifier->has_warned) return false;
    notifier->has_warned = true;
    log_warning("saccade: cannot reach the service manager's NOTIFY_SOCKET: %s; trying on",
                strerror(errno));
    return false;
}

static void on_timer(uv_timer_t *timer) {
    notifier_update(timer->data);
}

static void plan_next_update(struct notifier *notifier, uint64_t now_ns) {
    uint64_t ping_ns = notifier->pinged_ns + notifier->ping_every_ns;
    if (notifier->ping_every_ns && ping_ns > now_ns)
        timer_start_within(&notifier->timer, on_timer, (ping_ns - now_ns) / NS_PER_MS + 1);
    if (is_loading(notifier->phase))
        timer_start_within(&notifier->timer, on_timer, EXTEND_EVERY_MS + 1);
    /* No event marks the end of a hang, nor of a reload that had no model to load last. */
    if (watchdog_sees_hang(notifier->watchdog) || notifier->phase == PHASE_RELOADING)
        timer_start_within(&notifier->timer, on_timer, RETRY_MS);
}

void notifier_update(struct notifier *notifier) {
    if (!notifier->is_open) return;
    uint64_t now_ns = clock_now_ns();
    enum notifier_phase phase = current_phase(notifier);
    char status[NOTIFIER_STATUS_BYTES];
    describe(notifier, phase, status);
    bool pings = notifier->ping_every_ns && !watchdog_sees_hang(notifier->watchdog) &&
                 now_ns >= notifier->pinged_ns + notifier->ping_every_ns;
    bool extends = is_loading(phase) &&
                   now_ns >= notifier->extended_ns + EXTEND_EVERY_MS * NS_PER_MS &&
                   makes_progress(notifier);

    struct buffer message = {0};
    write_phase(&message, notifier, phase);
    if (strcmp(status, notifier->status) != 0) write_status(&message, status);
    if (pings) buffer_append_text(&message, "WATCHDOG=1\n");
    if (extends) write_extension(&message, EXTEND_BY_S);
    bool was_sent = send_message(notifier, &message);
    buffer_free(&message);
    if (!was_sent) {
        timer_start_within(&notifier->timer, on_timer, RETRY_MS);
        return;
    }
    notifier->phase = phase;
    notifier->reload_ns = 0;
    snprintf(notifier->status, sizeof notifier->status, "%s", status);
    if (pings) notifier->pinged_ns = now_ns;
    if (extends) notifier->extended_ns = now_ns;
    plan_next_update(notifier, now_ns);
}

void notifier_begin_reload(struct notifier *notifier, const struct access *access) {
    /* To a manager that has yet to hear of the start, this is a part of it. */
    if (notifier->phase == PHASE_STARTING) return;
    notifier->access = access;
    notifier->reload_ns = clock_now_ns();
    notifier->progress_ns = clock_unpaused_ns();
    notifier_update(notifier);
}

static bool read_address(struct notifier *notifier, const char *name) {
    size_t length = strlen(name);
    if ((*name != '/' && *name != '@') || length >= sizeof notifier->address.sun_path) return false;
    notifier->address.sun_family = AF_UNIX;
    memcpy(notifier->address.sun_path, name, length);
    if (*name == '@') notifier->address.sun_path[0] = '\0';
    notifier->address_size = offsetof(struct sockaddr_un, sun_path) + length;
    return true;
}

static uint64_t read_watchdog_ns(void) {
    const char *interval = getenv("WATCHDOG_USEC");
    const char *owner = getenv("WATCHDOG_PID");
    int64_t us, pid;
    if (!interval || !text_to_integer(interval, 1, INT64_MAX / NS_PER_US, &us)) return 0;
    if (owner && !text_to_integer(owner, getpid(), getpid(), &pid)) return 0;
    return (uint64_t)us * NS_PER_US;
}

void notifier_open(struct notifier *notifier, uv_loop_t *loop) {
    const char *name = getenv("NOTIFY_SOCKET");
    if (!name || !*name) return;
    if (!read_address(notifier, name)) {
        log_warning("saccade: NOTIFY_SOCKET is ignored; it must be an absolute path or @NAME, of "
                    "under %zu bytes",
                    sizeof notifier->address.sun_path);
        return;
    }
    notifier->socket = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (notifier->socket < 0) {
        log_warning("saccade: NOTIFY_SOCKET is ignored: %s", strerror(errno));
        return;
    }
    notifier->is_open = true;
    notifier->ping_every_ns = read_watchdog_ns() / PINGS_PER_WATCHDOG;
    notifier->progress_ns = clock_unpaused_ns();
    unsetenv("NOTIFY_SOCKET");
    unsetenv("WATCHDOG_USEC");
    unsetenv("WATCHDOG_PID");
    uv_timer_init(loop, &notifier->timer);
    notifier->timer.data = notifier;
    uv_unref((uv_handle_t *)&notifier->timer);
}
