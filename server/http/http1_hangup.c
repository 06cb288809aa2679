/* Notices a client that has left while nothing is read from it or written to it, when libuv does
 * not watch its socket. One that has only shut its side down still waits for the reply. A Unix
 * socket tells the two apart; over TCP only the first answers a byte with a reset. */
#include "server/http/http1_private.h"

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
        struct http1 *http = events[i].data.ptr;
        http->client_shut_down = true;
        if (!(events[i].events & (EPOLLHUP | EPOLLERR)))
            http1_probe(http);
        else if (http->state != LINGERING) /* which reads to the end, and hangs up itself */
            connection_close(http->connection);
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
void http1_watch_hangup(struct http1 *http, bool watched) {
    const struct hangups *hangups = &http->connection->all->hangups;
    struct epoll_event event = {EPOLLRDHUP | EPOLLET, {.ptr = http}};
    if (watched != http->is_watched && hangups->is_open &&
        epoll_ctl(hangups->descriptor, watched ? EPOLL_CTL_ADD : EPOLL_CTL_DEL,
                  http->connection->descriptor, &event) == 0)
        http->is_watched = watched;
}

/* A byte that suits whatever follows: the first of any status line, or a zero before a chunk's
 * size.
 */
static const char *harmless_byte(const struct http1 *http) {
    if (!http->in_parts) return "H";
    bool between_chunks = http->response.framing == HTTP_BY_CHUNKS && !http->request.is_writing &&
                          !http->response_head.size;
    return between_chunks ? "0" : NULL;
}

void http1_probe(struct http1 *http) {
    bool owes_reply =
        http->state == READING_BODY || http->state == HOLDING || http->state == WORKING;
    if (!http->client_shut_down || http->was_probed || !owes_reply ||
        http->connection->socket.handle.type != UV_TCP || !harmless_byte(http))
        return;
    connection_send_constant(http->connection, harmless_byte(http));
    http->was_probed = true;
    http->written_bytes++;
    http->early_bytes = !http->in_parts;
}
