/* The items of one request that are between its source and its sink, in order. It submits them,
 * applies a stream's deadlines, and cancels them. Loop thread only; never blocks. */
#ifndef SACCADE_SERVER_REQUEST_WINDOW_H
#define SACCADE_SERVER_REQUEST_WINDOW_H

#include "proto/archive/unpack.h"
#include "server/request/forecast.h"
#include "server/request/out_of_memory.h"

struct item {
    struct task task; /* first, so that it converts to the item */
    /* Once it is done, file.error is its outcome. If that is ST_OK, task.job has its result. */
    struct unpacked_file file;
    int64_t index;

    struct window *window;
    enum { ITEM_WAITING, ITEM_REFUSED /* memory */, ITEM_RUNNING, ITEM_DONE } state;
    bool is_submitted; /* an item that is done early stays the scheduler's until its job is back */
    bool is_dropped;   /* it is then freed */
    uint64_t deadline_ns;
    struct tries tries;
    TAILQ_ENTRY(item) link;
    struct given_input given[ENGINE_MAX_INPUTS];
};

/* The owner sets the first two parts and zeroes the rest. */
struct window {
    struct subscriber subscriber; /* first, so that it converts; also woken when a job is back */
    struct dispatcher *dispatcher;
    uint64_t sender;
    /* Optional: completes the job of an item, which already has the item's file as its body. */
    void (*fill)(struct window *window, int64_t index, struct job *job);

    /* These may change between calls. */
    struct model *model;
    struct job_options options;
    struct tally *tally;             /* that the items share, or NULL if each counts as a request */
    uint64_t deadline_ns;            /* of them all, unless it is a stream; 0 for none */
    size_t source_bytes, sink_bytes; /* that the rest of the request holds in memory */
    bool is_sink_full;

    TAILQ_HEAD(items, item) items;
    int64_t added;
    int count, superseded; /* the second are among the first */
    int submitted;         /* including those that have left the list */
    size_t held_bytes;     /* of files and results */
    struct forecast forecast;
};

void window_open(struct window *window);

/* Drops every item, and cancels those that run. The window must outlive their jobs. */
void window_clear(struct window *window);

/* All that the request holds in memory while it waits. */
size_t window_held_bytes(const struct window *window);

bool window_has_room(const struct window *window);
bool window_has_unsubmitted(const struct window *window);

/* The next item gets this index, which is no lower than `added`. */
static inline void window_skip_to(struct window *window, int64_t index) {
    window->added = index;
}

/* The outcome of an item that `latest` replaces. Any thread. */
void window_explain_superseded(struct error *error);

/* Takes the file whatever the outcome. */
enum status window_add(struct window *window, struct unpacked_file *file, struct error *error);

/* Ends the items whose time is up, and submits what it can. Call it after every change, and for a
 * stream every so often. A stream waits for a full queue, and any other request fails. */
enum status window_advance(struct window *window, struct error *error);

/* When the next of a stream's items expires, or 0. */
uint64_t window_next_deadline_ns(const struct window *window);

/* The first item if it is done, or NULL. The caller passes it to item_drop. */
struct item *window_pop(struct window *window);
void item_drop(struct item *item);

#endif
