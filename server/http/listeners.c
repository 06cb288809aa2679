#include "server/http/listeners.h"

#include "server/systemd/inherited.h"

#include <poll.h>
#include <string.h>

static enum status admit(const struct listener *listener, struct connections *connections,
                         struct error *error) {
    int failure = connections_listen(connections, listener->descriptor, !*listener->path);
    if (!failure) return ST_OK;
    return FAIL(error, ST_BAD_SETTING, "cannot listen on %s: %s", listener->address,
                uv_strerror(failure));
}

/* Inherited sockets take the place of the default address, and of any that they already have. */
static bool is_replaced(const struct listeners *listeners, const struct settings *settings,
                        const char *address) {
    for (int i = 0; i < listeners->inherited_count; i++)
        if (strcmp(listeners->items[i].address, address) == 0) return true;
    return listeners->inherited_count && !settings->listen_chosen;
}

enum status listeners_open(struct listeners *listeners, const struct settings *settings,
                           struct connections *connections, struct error *error) {
    bool allow_public = settings->public || *settings->token_file || settings->auto_token;
    int handed;
    TRY(inherited_count_sockets(LENGTH(listeners->items), &handed, error));
    for (int i = 0; i < handed; i++)
        TRY(listener_inherit(FIRST_HANDED_SOCKET + i, allow_public, &listeners->items[i], error));
    listeners->count = listeners->inherited_count = handed;

    for (int i = 0; i < settings->listen.count; i++) {
        const char *address = settings->listen.items[i];
        if (is_replaced(listeners, settings, address)) continue;
        if (listeners->count == LENGTH(listeners->items))
            return FAIL(error, ST_BAD_SETTING,
                        "--listen and the inherited sockets are more than %d; remove some",
                        listeners->count);
        TRY(listener_open(address, allow_public, &listeners->items[listeners->count], error));
        TRY(admit(&listeners->items[listeners->count++], connections, error));
    }
    for (int i = 0; i < listeners->count && connections->certificate.context; i++)
        listener_use_tls(&listeners->items[i]);
    return ST_OK;
}

enum status listeners_admit_inherited(struct listeners *listeners, struct connections *connections,
                                      struct error *error) {
    while (listeners->admitted_count < listeners->inherited_count)
        TRY(admit(&listeners->items[listeners->admitted_count++], connections, error));
    return ST_OK;
}

bool listeners_have_backlog(const struct listeners *listeners, bool with_inherited) {
    for (int i = with_inherited ? 0 : listeners->inherited_count; i < listeners->count; i++)
        if (poll(&(struct pollfd){listeners->items[i].descriptor, POLLIN}, 1, 0) > 0) return true;
    return false;
}

const struct listener *listeners_main(const struct listeners *listeners) {
    for (int i = 0; i < listeners->count; i++)
        if (!*listeners->items[i].path) return &listeners->items[i];
    return &listeners->items[0];
}

void listeners_unlink(const struct listeners *listeners) {
    for (int i = listeners->inherited_count; i < listeners->count; i++)
        listener_unlink(&listeners->items[i]);
}
