/* Scans the operator's paths off the loop: at the start, on SIGHUP, under --watch and for a load by
 * name. Loop thread only. */
#ifndef SACCADE_SERVER_REGISTRY_SCANNER_H
#define SACCADE_SERVER_REGISTRY_SCANNER_H

#include "model/repository/catalog.h"
#include "server/registry/background_task.h"

struct service;

/* What a scan is for. Any number of requests become one scan. */
struct scan_reasons {
    bool any, reload, poll;
};

struct scanner {
    struct background_task background;
    uv_timer_t timer;
    struct scan_reasons pending, running;
    uint64_t begun, finished; /* counts of scans */
    bool is_summary_pending;

    enum empty_path_policy empty_paths; /* these four are the background task's, while it is busy */
    /* It ends for good at the first model, so that a folder which is lost later changes no answer.
     */
    bool serves_builtin;
    struct catalog fresh;
    struct error fresh_outcome;

    struct catalog latest;
    struct error outcome;  /* of the latest */
    struct buffer stamps;  /* those that the last poll saw */
    struct buffer remarks; /* that have been logged */
};

enum status scanner_open(struct service *service, uv_loop_t *loop, struct error *error);
/* It must not be busy. Safe if it was never opened. */
void scanner_close(struct scanner *scanner);

/* Begins the scan that has been asked for, unless one is under way. */
void scanner_advance(struct service *service);

/* Has every model's files looked at again, and what has changed or failed loaded. */
void scanner_reload(struct service *service);

/* Asks for a scan that by itself changes nothing, and returns its number. */
uint64_t scanner_request(struct service *service);

static inline bool scanner_has_finished(const struct scanner *scanner, uint64_t scan) {
    return scanner->finished >= scan;
}

/* Brings the entries of one name into line with the latest scan. version may be NULL. */
enum status scanner_apply_to(struct service *service, const char *name, const char *version,
                             struct error *error);

#endif
