#include "server/server.h"

#include "runtime/log/log.h"
#include "runtime/os/clock.h"
#include "runtime/os/fast_exit.h"
#include "runtime/os/file.h"
#include "server/access/access.h"
#include "server/cli/banner.h"
#include "server/monitoring/metrics.h"
#include "server/routes/routes.h"
#include "server/systemd/inherited.h"
#include "server/systemd/notifier.h"

#include <errno.h>
#include <libgen.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sysexits.h>
#include <unistd.h>

static const int signals[] = {SIGTERM, SIGINT, SIGHUP};

/* A drain opens in steps, and the loop reads its sockets between any two, however late it runs. */
enum {
    STEP_MS = 5,
    BACKLOG_STEPS = 100,   /* at most, to accept the clients that have connected */
    FIRST_BYTE_STEPS = 20, /* for the requests that are on their way */
    /* Where new clients wait for the next daemon, busy ones can be given longer. */
    INHERITED_FIRST_BYTE_STEPS = 200,
    /* For work that no client waits for. A load that ends can remove its temporary files. */
    EXIT_GRACE_MS = 1000,
};

struct server {
    struct settings settings; /* with what start-up adds */
    bool has_credential;
    struct error *failure;
    uv_loop_t loop;
    uv_signal_t signals[LENGTH(signals)];
    uv_timer_t drain_deadline, drain_step;
    int steps_left;
    struct listeners listeners;
    struct notifier notifier;
    struct service service;
    struct connections connections;
    bool has_ready_file, failed_to_start, signalled, has_closed_listeners, has_closed_idle, stopped;
};

/* A service manager is told apart the failures that a restart would only repeat. */
static bool must_not_restart(const struct server *server) {
    enum status status = server->failure->status;
    return server->notifier.is_open && server->failed_to_start &&
           (status == ST_BAD_SETTING || status == ST_BAD_MODEL);
}

/* Every client has had its answer. */
static _Noreturn void exit_without_joining(const struct server *server) {
    const struct error *failure = server->failure;
    bool hangs = watchdog_sees_hang(&server->service.watchdog);
    if (failure->status == ST_DEVICE_LOST)
        log_error("saccade: %s; only a new process can use that GPU", failure->message);
    else if (failure->status != ST_OK)
        log_error("saccade: %s", failure->message);
    else if (hangs)
        log_error("saccade: stopped while a model hangs");
    if (must_not_restart(server)) exit_at_once(EX_CONFIG);
    exit_at_once(failure->status != ST_OK || hangs ? EXIT_FAILURE : EXIT_SUCCESS);
}

static _Noreturn void abort_drain(const struct server *server, const char *reason) {
    log_error("saccade: stopped by %s, with %d connection(s) still open", reason,
              server->connections.count);
    exit_at_once(EXIT_FAILURE);
}

static void on_exit_grace_over(uv_timer_t *timer) {
    exit_without_joining(timer->data);
}

/* Every event that could be the drain's last comes here. */
static void stop_if_drained(void *context) {
    struct server *server = context;
    struct service *service = &server->service;
    if (!server->has_closed_idle || server->connections.count || server->stopped) return;
    if (server->failure->status == ST_DEVICE_LOST || watchdog_sees_hang(&service->watchdog))
        exit_without_joining(server);
    if (!service->registry.is_stopping) {
        uint64_t left_ms = uv_timer_get_due_in(&server->drain_deadline);
        uv_timer_start(&server->drain_deadline, on_exit_grace_over,
                       left_ms < EXIT_GRACE_MS ? left_ms : EXIT_GRACE_MS, 0);
        registry_unload_all(&service->registry);
    }
    if (service_is_busy(service)) return;
    server->stopped = true;
    service_stop(service);
    uv_update_time(&server->loop);
    uv_timer_start(&server->drain_deadline, on_exit_grace_over, EXIT_GRACE_MS, 0);
    uv_unref((uv_handle_t *)&server->drain_deadline);
}

static void on_progress(void *context) {
    struct server *server = context;
    notifier_update(&server->notifier);
    stop_if_drained(server);
}

/* The clients of an inherited socket are left to the next daemon, if there can be one. */
static bool has_backlog(const struct server *server) {
    return listeners_have_backlog(&server->listeners, server->failed_to_start);
}

/* From now on, each reply tells its client that the connection ends. */
static void stop_listening(struct server *server) {
    connections_stop_listening(&server->connections);
    server->has_closed_listeners = true;
    server->steps_left =
        server->listeners.inherited_count ? INHERITED_FIRST_BYTE_STEPS : FIRST_BYTE_STEPS;
    server->connections.draining = true;
    server->service.dispatcher.streams.drain_began_ns = clock_now_ns();
}

static void close_idle(struct server *server) {
    uv_timer_stop(&server->drain_step);
    server->has_closed_idle = true;
    connections_drain(&server->connections);
}

/* Closing a listener resets the clients in its backlog, and closing a socket loses unread bytes. */
static void on_drain_step(uv_timer_t *timer) {
    struct server *server = timer->data;
    server->steps_left--;
    if (!server->has_closed_listeners && (!server->steps_left || !has_backlog(server)))
        stop_listening(server);
    if (server->has_closed_listeners && (!server->steps_left || !server->connections.count))
        close_idle(server);
    stop_if_drained(server);
}

/* A client that goes on sending after its whole reply has left is no unfinished work. */
static void on_drain_deadline(uv_timer_t *timer) {
    struct server *server = timer->data;
    if (!server->has_closed_listeners) stop_listening(server);
    if (!server->has_closed_idle) close_idle(server);
    if (!connections_end_lingering(&server->connections)) abort_drain(server, "--drain-timeout-s");
    stop_if_drained(server);
}

static void drain(struct server *server) {
    if (server->service.registry.is_draining) return;
    server->service.registry.is_draining = true;
    uv_update_time(&server->loop);
    uv_timer_start(&server->drain_deadline, on_drain_deadline,
                   (uint64_t)(server->settings.drain_timeout_s * 1000), 0);
    if (server->has_ready_file) unlink(server->settings.ready_file);
    listeners_unlink(&server->listeners);
    notifier_update(&server->notifier);
    server->steps_left = BACKLOG_STEPS;
    uv_timer_start(&server->drain_step, on_drain_step, 0, STEP_MS);
}

/* Clients that were left waiting would make a service manager start the daemon again and again. */
static void fail_start(struct server *server) {
    struct error ignored;
    server->failed_to_start = true;
    listeners_admit_inherited(&server->listeners, &server->connections, &ignored);
    drain(server);
}

static void reload(struct server *server) {
    if (server->has_credential)
        log_warning("saccade: the tokens are a credential, which systemd does not renew; to add or "
                    "revoke one, restart the service");
    if (!server->service.registry.is_draining)
        certificate_reload(&server->connections.certificate, &server->loop);
    service_reload(&server->service);
    notifier_begin_reload(&server->notifier, server->service.access);
}

static void on_signal(uv_signal_t *handle, int number) {
    struct server *server = handle->data;
    if (number == SIGHUP) {
        reload(server);
        return;
    }
    if (server->signalled && server->has_closed_idle && !server->connections.count)
        exit_without_joining(server);
    if (server->signalled) abort_drain(server, "a second signal");
    server->signalled = true;
    drain(server);
}

static enum status refuse_ready_file(const char *path, int failure, struct error *error) {
    return FAIL(error, ST_BAD_SETTING, "cannot write %s: %s; choose another --ready-file", path,
                strerror(failure));
}

/* An earlier run's file would lie, and a bad path should not take a whole load to show. */
static enum status clear_ready_file(const char *path, struct error *error) {
    char folder[PATH_MAX];
    snprintf(folder, sizeof folder, "%s", path);
    if (!*path || ((unlink(path) == 0 || errno == ENOENT) && access(dirname(folder), W_OK) == 0))
        return ST_OK;
    return refuse_ready_file(path, errno, error);
}

static enum status write_ready_file(struct server *server, struct error *error) {
    const char *path = server->settings.ready_file;
    if (!*path) return ST_OK;
    char line[LISTENER_TEXT_BYTES + 1];
    snprintf(line, sizeof line, "%s\n", listeners_main(&server->listeners)->base_url);
    int failure = file_replace(path, line);
    server->has_ready_file = !failure;
    return failure ? refuse_ready_file(path, failure, error) : ST_OK;
}

static void on_started(void *context, const struct error *outcome) {
    struct server *server = context;
    *server->failure = *outcome;
    if (outcome->status != ST_OK || write_ready_file(server, server->failure) != ST_OK ||
        listeners_admit_inherited(&server->listeners, &server->connections, server->failure) !=
            ST_OK) {
        fail_start(server);
        return;
    }
    banner_print(&server->service, &server->listeners);
    notifier_update(&server->notifier);
}

static void on_gpu_lost(void *context, const struct error *cause) {
    struct server *server = context;
    *server->failure = *cause;
    log_error("saccade: %s; finishing the other requests", cause->message);
    drain(server);
}

static void on_request(void *context, struct request *request) {
    struct server *server = context;
    route_request(&server->service, request);
}

static void find_token_file(struct server *server) {
    struct settings *settings = &server->settings;
    const char *optional = settings->optional_token_file;
    server->has_credential = !*settings->token_file && inherited_find_tokens(settings->token_file);
    if (!*settings->token_file && *optional && !file_is_absent(optional))
        memcpy(settings->token_file, optional, sizeof settings->token_file);
}

static enum status start(struct server *server, struct error *error) {
    struct settings *settings = &server->settings;
    find_token_file(server);

    struct service *service = &server->service;
    service->on_started = on_started;
    service->on_gpu_lost = on_gpu_lost;
    service->on_progress = on_progress;
    service->context = server;
    service->loop = &server->loop;
    TRY(service_configure(service, settings, error));
    struct route_index routes = {route_count(), route_number, route_name, route_runs_models};
    TRY(metrics_create(settings, routes, &service->metrics, error));
    TRY(access_create(settings, &server->loop, &service->access, error));

    struct connections *connections = &server->connections;
    connections->on_request = on_request;
    connections->on_closed = stop_if_drained;
    connections->context = server;
    connections->metrics = service->metrics;
    connections->backlog = &service->dispatcher.backlog;
    TRY(connections_open(connections, settings, service->budget.memory_bytes, &server->loop,
                         error));
    TRY(spill_space_init(&service->dispatcher.spill, &server->loop, settings->spill_folder,
                         settings->max_spill, error));

    /* Before the models, so that a taken port shows at once and liveness answers meanwhile. */
    TRY(listeners_open(&server->listeners, settings, connections, error));
    TRY(clear_ready_file(settings->ready_file, error));
    return service_start(service, &server->loop, error);
}

enum status server_run(const struct settings *settings, struct error *error) {
    /* Static, because libtorch keeps the pool that it holds until the process ends. */
    static struct server server;
    server.settings = *settings;
    server.failure = error;
    error->status = ST_OK;
    signal(SIGPIPE, SIG_IGN);
    int failure = uv_loop_init(&server.loop);
    if (failure) return FAIL(error, ST_INTERNAL, "cannot start: %s", uv_strerror(failure));
    uv_timer_init(&server.loop, &server.drain_deadline);
    uv_timer_init(&server.loop, &server.drain_step);
    server.drain_deadline.data = server.drain_step.data = &server;
    /* These are never closed, nor is the loop: a late SIGHUP would then kill the process. */
    for (int i = 0; i < LENGTH(signals); i++) {
        uv_signal_init(&server.loop, &server.signals[i]);
        server.signals[i].data = &server;
        uv_signal_start(&server.signals[i], on_signal, signals[i]);
        uv_unref((uv_handle_t *)&server.signals[i]);
    }

    server.notifier = (struct notifier){&server.settings, &server.service.registry,
                                        &server.service.watchdog, error};
    notifier_open(&server.notifier, &server.loop);
    if (start(&server, error) != ST_OK) fail_start(&server);
    notifier_update(&server.notifier);
    uv_run(&server.loop, UV_RUN_DEFAULT);
    service_dispose(&server.service);
    certificate_dispose(&server.connections.certificate);
    if (!must_not_restart(&server)) return error->status;
    log_error("saccade: %s", error->message);
    fast_exit(EX_CONFIG);
}
