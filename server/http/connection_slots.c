/* Which connections count against --max-connections. One that comes when all slots are taken
 * overflows: it may make one request, and is refused only if that request is for a model. So health
 * routes answer however full the daemon is. */
#include "server/http/connection_private.h"

enum {
    /* A client may be sending on a connection as it is closed, so a busy one must never be. */
    IDLE_MS = 1000,
    OVERFLOW_MS = 250,
};

static void leave_queue(struct connection *connection) {
    if (connection->queue) TAILQ_REMOVE(connection->queue, connection, queue_link);
    connection->queue = NULL;
}

static void join_queue(struct connection *connection, struct connection_queue *queue) {
    leave_queue(connection);
    connection->queue = queue;
    connection->joined_ms = uv_now(connection->all->loop);
    TAILQ_INSERT_TAIL(queue, connection, queue_link);
}

/* False if none has been in the queue for that long. */
static bool close_oldest(struct connections *all, struct connection_queue *queue,
                         uint64_t least_ms) {
    struct connection *connection;
    TAILQ_FOREACH(connection, queue, queue_link) {
        if (uv_now(all->loop) - connection->joined_ms < least_ms) break;
        if (connection->handler->is_busy(connection->context)) continue;
        connection_close(connection);
        return true;
    }
    return false;
}

void slots_init(struct slots *slots, int max_count) {
    slots->max_count = max_count;
    TAILQ_INIT(&slots->idle);
    TAILQ_INIT(&slots->overflowing);
}

bool slots_has_room(const struct connections *all) {
    return all->slots.taken < all->slots.max_count || all->slots.overflow < MAX_OVERFLOW;
}

bool slots_close_old(struct connections *all) {
    return close_oldest(all, &all->slots.idle, IDLE_MS) ||
           close_oldest(all, &all->slots.overflowing, OVERFLOW_MS);
}

void slot_leave(struct connection *connection) {
    connection->all->slots.taken -= connection->slot == IN_SLOT;
    connection->all->slots.overflow -= connection->slot == OVERFLOWING;
    connection->slot = UNCOUNTED;
    leave_queue(connection);
}

bool slot_take(struct connection *connection) {
    struct connections *all = connection->all;
    if (connection->slot != IN_SLOT && !connection->has_last_descriptor &&
        all->slots.taken < all->slots.max_count) {
        slot_leave(connection);
        connection->slot = IN_SLOT;
        all->slots.taken++;
    }
    return connection->slot == IN_SLOT;
}

void slot_enter(struct connection *connection) {
    if (slot_take(connection)) {
        slot_set_idle(connection, true);
        return;
    }
    connection->slot = OVERFLOWING;
    connection->all->slots.overflow++;
    join_queue(connection, &connection->all->slots.overflowing);
}

void slot_set_idle(struct connection *connection, bool is_idle) {
    if (connection->slot != IN_SLOT) return;
    if (is_idle)
        join_queue(connection, &connection->all->slots.idle);
    else
        leave_queue(connection);
}

enum status slot_require(struct connection *connection, struct error *error) {
    struct connections *all = connection->all;
    if (slot_take(connection) ||
        (close_oldest(all, &all->slots.idle, IDLE_MS) && slot_take(connection)))
        return ST_OK;
    if (connection->has_last_descriptor)
        return FAIL(error, ST_TOO_MANY_CONNECTIONS,
                    "the server has no file descriptor left; retry shortly, or raise its limit on "
                    "open files");
    return FAIL(error, ST_TOO_MANY_CONNECTIONS,
                "all %d connections that --max-connections allows are in use; retry shortly",
                all->slots.max_count);
}
