/* Scans the operator's paths off the loop: at the start, on SIGHUP, under --watch and for a load by
 * name. Loop thread only. */
#ifndef SACCADE_SERVER_REGISTRY_SCANNER_H
#define SACCADE_SERVER_REGISTRY_SCANNER_H

#include "server/registry/background_task.h"
#include "server/registry/table.h"

/* What a scan is for. Any number of requests become one scan. */
struct scan_reasons {
    bool reload; /* every model's files are looked at, and what has changed or failed is loaded */
    bool poll;   /* the same for changes that two polls in a row have seen */
    bool lookup; /* nothing changes until scanner_apply_to */
};

/* The owner sets the table and the background task's first members, and zeroes the rest. */
struct scanner {
    struct model_table *table;
    struct background_task background;
    struct scan_reasons pending, running;
    uint64_t begun, finished; /* counts of scans */
    uint64_t next_poll_ms;    /* by the loop's clock; 0 if none is planned */

    /* The background task's, while it is busy. */
    bool has_found_models; /* for good, so that a folder which is lost later changes no answer */
    struct catalog fresh;
    struct error fresh_outcome;

    struct catalog latest;
    struct error outcome;  /* of the latest */
    struct buffer stamps;  /* those that the last poll saw */
    struct buffer remarks; /* that have been logged */
};

/* It must not be busy. Begins a scan if there is a reason for one. Otherwise it returns the time
 * until there will be, or UINT64_MAX. */
uint64_t scanner_advance(struct scanner *scanner);

/* Due when a scan has ended. What it found becomes the latest. */
void scanner_finish(struct scanner *scanner);

/* Then this brings the table into line with it, as far as the scan's reasons call for that. */
enum status scanner_apply(struct scanner *scanner, struct error *error);

/* Brings the entries of one name into line with the latest scan. version may be NULL. */
enum status scanner_apply_to(struct scanner *scanner, const char *name, const char *version,
                             struct error *error);

/* It must not be busy. Safe if it was never opened. */
void scanner_close(struct scanner *scanner);

#endif
