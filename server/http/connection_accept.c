/* Accepts clients. libuv's own listener would drop them without a word when descriptors run out,
 * and spin for ever if it could not get its spare one back. Here a client that cannot be taken
 * waits. */
#include "server/http/connection_private.h"

#include <errno.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <unistd.h>

enum { CLIENTS_AT_ONCE = 64, PAUSE_MS = 20 };

static void on_clients(uv_poll_t *poll, int failure, int ready);

static void renew_spare(struct acceptor *acceptor) {
    if (acceptor->spare < 0) acceptor->spare = eventfd(0, EFD_CLOEXEC);
}

static bool release_spare(struct acceptor *acceptor) {
    if (acceptor->spare < 0) return false;
    close(acceptor->spare);
    acceptor->spare = -1;
    return true;
}

void acceptor_wake(struct acceptor *acceptor) {
    if (!acceptor->count || !acceptor->is_paused) return;
    acceptor->is_paused = false;
    for (int i = 0; i < acceptor->count; i++)
        uv_poll_start(&acceptor->items[i].poll, UV_READABLE, on_clients);
}

static void on_pause_over(uv_timer_t *timer) {
    acceptor_wake(timer->data);
}

static void pause_accepting(struct acceptor *acceptor) {
    acceptor->is_paused = true;
    for (int i = 0; i < acceptor->count; i++) uv_poll_stop(&acceptor->items[i].poll);
    uv_timer_start(&acceptor->timer, on_pause_over, PAUSE_MS, 0);
}

static int accept_from(const struct listen_socket *listener) {
    return accept4(listener->descriptor, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
}

/* For a client that is known to wait, with no descriptor or no memory left to accept it. */
static void accept_in_need(const struct listen_socket *listener) {
    struct connections *all = listener->all;
    int socket = release_spare(&all->acceptor) ? accept_from(listener) : -1;
    if (socket >= 0)
        connection_adopt(all, socket, listener->is_tcp, true);
    else if (!slots_close_old(all))
        pause_accepting(&all->acceptor);
}

/* Only the first client is known to be there, so only for it is anything given up. */
static void on_clients(uv_poll_t *poll, int failure, int ready) {
    (void)failure;
    (void)ready;
    const struct listen_socket *listener = poll->data;
    struct connections *all = listener->all;
    if (!slots_has_room(all) && !slots_close_old(all)) {
        pause_accepting(&all->acceptor);
        return;
    }
    renew_spare(&all->acceptor);
    for (int i = 0; i < CLIENTS_AT_ONCE && slots_has_room(all); i++) {
        int socket = accept_from(listener);
        if (socket < 0) {
            if (i == 0 && errno != EAGAIN && errno != ECONNABORTED) accept_in_need(listener);
            return;
        }
        connection_adopt(all, socket, listener->is_tcp, false);
    }
}

int connections_listen(struct connections *all, int descriptor, bool is_tcp) {
    struct acceptor *acceptor = &all->acceptor;
    struct listen_socket *listener = &acceptor->items[acceptor->count];
    *listener = (struct listen_socket){.all = all, .descriptor = descriptor, .is_tcp = is_tcp};
    int failure = uv_poll_init(all->loop, &listener->poll, descriptor);
    if (failure) return failure;
    listener->poll.data = listener;
    if (acceptor->count++ == 0) {
        uv_timer_init(all->loop, &acceptor->timer);
        acceptor->timer.data = acceptor;
        acceptor->spare = -1;
        renew_spare(acceptor);
        /* libuv keeps a descriptor from its first stream on, which would look like a leak later. */
        uv_pipe_init(all->loop, &acceptor->first_stream, false);
        uv_close((uv_handle_t *)&acceptor->first_stream, NULL);
    }
    return uv_poll_start(&listener->poll, UV_READABLE, on_clients);
}

void connections_stop_listening(struct connections *all) {
    struct acceptor *acceptor = &all->acceptor;
    if (!acceptor->count) return;
    for (int i = 0; i < acceptor->count; i++) {
        uv_close((uv_handle_t *)&acceptor->items[i].poll, NULL);
        close(acceptor->items[i].descriptor);
    }
    acceptor->count = 0;
    uv_close((uv_handle_t *)&acceptor->timer, NULL);
    release_spare(acceptor);
}
