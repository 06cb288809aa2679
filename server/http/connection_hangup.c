/* Notices a client that has left while nothing is read from it or written to it, when libuv does
 * not watch its socket. One that has only shut its side down still waits for the reply. A Unix
 * socket tells the two apart; over TCP only the first answers a byte with a reset. */
#include "server/http/connection_private.h"

#include <errno.h>
#include <string.h>
#include <sys/epoll.h>
#include <unistd.h>

enum { EVENTS_AT_ONCE = 64 };

static void on_events(uv_poll_t *poll, int failure, int ready) {
    (void)failure;
    (void)ready;
    struct connections *all = poll->data;
    struct epoll_event events[EVENTS_AT_ONCE];
    int count = epoll_wait(all->hangups.descriptor, events, EVENTS_AT_ONCE, 0);
    for (int i = 0; i < count; i++) {
        struct connection *connection = events[i].data.ptr;
        connection->client_shut_down = true;
        if (!(events[i].events & (EPOLLHUP | EPOLLERR)))
            connection_probe(connection);
        else if (connection->state != LINGERING) /* which reads to the end, and hangs up itself */
            connection_close(connection);
    }
}

enum status hangups_open(struct connections *all, struct error *error) {
    struct hangups *hangups = &all->hangups;
    hangups->descriptor = epoll_create1(EPOLL_CLOEXEC);
    int failure = hangups->descriptor < 0
                      ? -errno
                      : uv_poll_init(all->loop, &hangups->poll, hangups->descriptor);
    if (failure) return FAIL(error, ST_INTERNAL, "cannot start: %s", uv_strerror(failure));
    hangups->poll.data = all;
    hangups->is_open = true;
    uv_poll_start(&hangups->poll, UV_READABLE, on_events);
    return ST_OK;
}

void hangups_close(struct connections *all) {
    if (!all->hangups.is_open) return;
    all->hangups.is_open = false;
    uv_close((uv_handle_t *)&all->hangups.poll, NULL);
    close(all->hangups.descriptor);
}

/* If the kernel refuses, the client's leaving shows only when its reply is written. */
void connection_watch_hangup(struct connection *connection, bool watched) {
    const struct hangups *hangups = &connection->all->hangups;
    struct epoll_event event = {EPOLLRDHUP | EPOLLET, {.ptr = connection}};
    int socket;
    if (watched != connection->is_watched && hangups->is_open &&
        uv_fileno(&connection->socket.handle, &socket) == 0 &&
        epoll_ctl(hangups->descriptor, watched ? EPOLL_CTL_ADD : EPOLL_CTL_DEL, socket, &event) ==
            0)
        connection->is_watched = watched;
}

/* A byte that suits whatever follows: the first of any status line, or a zero before a chunk's
 * size.
 */
static const char *harmless_byte(const struct connection *connection) {
    if (!connection->in_parts) return "H";
    bool between_chunks = connection->response.framing == HTTP_BY_CHUNKS &&
                          !connection->request.is_writing && !connection->response_head.size;
    return between_chunks ? "0" : NULL;
}

void connection_probe(struct connection *connection) {
    bool owes_reply = connection->state == READING_BODY || connection->state == HOLDING ||
                      connection->state == WORKING;
    if (!connection->client_shut_down || connection->was_probed || !owes_reply ||
        connection->socket.handle.type != UV_TCP || !harmless_byte(connection))
        return;
    uv_buf_t byte = uv_buf_init((char *)harmless_byte(connection), 1);
    int written = uv_try_write(&connection->socket.stream, &byte, 1);
    if (written < 0 && written != UV_EAGAIN) connection_close(connection);
    if (written <= 0) return;
    connection->was_probed = true;
    connection->written_bytes++;
    connection->early_bytes = !connection->in_parts;
}
