#include "server/http/entrances.h"

#include "server/systemd/handover.h"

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
static bool is_replaced(const struct entrances *entrances, const struct settings *settings,
                        const char *address) {
    for (int i = 0; i < entrances->inherited_count; i++)
        if (strcmp(entrances->items[i].address, address) == 0) return true;
    return entrances->inherited_count && !settings->listen_chosen;
}

enum status entrances_open(struct entrances *entrances, const struct settings *settings,
                           struct connections *connections, struct error *error) {
    bool allow_public = settings->public || *settings->token_file;
    int handed;
    TRY(handover_count_sockets(LENGTH(entrances->items), &handed, error));
    for (int i = 0; i < handed; i++)
        TRY(listener_inherit(FIRST_HANDED_SOCKET + i, allow_public, &entrances->items[i], error));
    entrances->count = entrances->inherited_count = handed;

    for (int i = 0; i < settings->listen.count; i++) {
        const char *address = settings->listen.items[i];
        if (is_replaced(entrances, settings, address)) continue;
        if (entrances->count == LENGTH(entrances->items))
            return FAIL(error, ST_BAD_SETTING,
                        "--listen and the inherited sockets are more than %d; remove some",
                        entrances->count);
        TRY(listener_open(address, allow_public, &entrances->items[entrances->count], error));
        TRY(admit(&entrances->items[entrances->count++], connections, error));
    }
    return ST_OK;
}

enum status entrances_admit_inherited(struct entrances *entrances, struct connections *connections,
                                      struct error *error) {
    while (entrances->admitted_count < entrances->inherited_count)
        TRY(admit(&entrances->items[entrances->admitted_count++], connections, error));
    return ST_OK;
}

bool entrances_have_backlog(const struct entrances *entrances, bool with_inherited) {
    for (int i = with_inherited ? 0 : entrances->inherited_count; i < entrances->count; i++)
        if (poll(&(struct pollfd){entrances->items[i].descriptor, POLLIN}, 1, 0) > 0) return true;
    return false;
}

const struct listener *entrances_main(const struct entrances *entrances) {
    for (int i = 0; i < entrances->count; i++)
        if (!*entrances->items[i].path) return &entrances->items[i];
    return &entrances->items[0];
}

void entrances_unlink(const struct entrances *entrances) {
    for (int i = entrances->inherited_count; i < entrances->count; i++)
        listener_unlink(&entrances->items[i]);
}
