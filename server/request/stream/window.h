/* The items of one stream that are between its upload and its reply, in order, and when each goes
 * to the scheduler. An item that meets a full queue or full memory waits and goes again.
 * Loop thread only. */
#ifndef SACCADE_SERVER_REQUEST_STREAM_WINDOW_H
#define SACCADE_SERVER_REQUEST_STREAM_WINDOW_H

#include "proto/archive/unpack.h"
#include "server/http/connection.h"
#include "server/request/out_of_memory.h"
#include "server/request/stream/forecast.h"

struct item {
    struct task task; /* first, so that it converts to the item; has the outcome once it is done */
    struct unpacked_file file;

    struct window *window; /* NULL if the window was cleared while this ran */
    struct streams *all;
    enum { ITEM_WAITING, ITEM_RUNNING, ITEM_DONE } state;
    bool has_company; /* others of its stream were submitted during this run */
    bool is_last_try; /* its job is given the file, not lent it */
    struct attempt attempt;
    uint64_t refused_ns, retry_ns;
    size_t live_bytes_at_start; /* the pool's */
    STAILQ_ENTRY(item) link;
};

/* What the rest of the stream holds in memory. */
struct surroundings {
    size_t upload_bytes, outbox_bytes;
    bool outbox_is_full;
};

/* The members are private. */
struct window {
    struct service *service;
    struct connection *connection;
    struct connections *connections;
    struct model *model;
    struct job_options options;
    void (*on_change)(void *context);
    void *context;

    STAILQ_HEAD(, item) items;
    int count, running;
    int superseded;       /* of `count` */
    struct error verdict; /* from tasks_give_up */
    int width;            /* how many may run: one batch at first, and fewer when memory runs out */
    size_t held_bytes;
    struct surroundings around;
    struct forecast forecast;
    TAILQ_ENTRY(window) link;
};

/* on_change is called when an item is done, or when there may be room to submit one. */
void window_init(struct window *window, struct service *service, struct connection *connection,
                 const struct job *pattern, void (*on_change)(void *context), void *context);
/* Drops every item, and cancels those that run. */
void window_clear(struct window *window);
/* Clears it; no callback follows. */
void window_dispose(struct window *window);

bool window_has_room(const struct window *window);
bool window_is_empty(const struct window *window);
size_t window_held_bytes(const struct window *window); /* of files and results */

/* All streams' files and results, wherever they wait in memory. */
size_t windows_held_bytes(const struct streams *all);

/* ST_OK, or why no more of its items will be served. */
enum status window_check(const struct window *window, struct error *error);

/* Takes the file whatever the outcome. */
enum status window_add(struct window *window, struct unpacked_file *file, struct error *error);

/* Submits what it can. Call it after every change, and every so often. */
void window_submit(struct window *window, struct surroundings around);

/* The first item if it is done, or NULL. The caller passes it to item_destroy. */
struct item *window_pop(struct window *window);
void item_destroy(struct item *item);

/* Whether memory that was first refused at refused_ns is worth waiting for: other clients hold much
 * of it, more than the window and `also_held_bytes` do, and it has not been too long. */
bool window_awaits_memory(const struct window *window, size_t also_held_bytes, uint64_t refused_ns);

#endif
