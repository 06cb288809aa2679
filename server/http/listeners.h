/* All of the daemon's listeners: those that a service manager holds for it, and its own. Loop
 * thread only. */
#ifndef SACCADE_SERVER_HTTP_LISTENERS_H
#define SACCADE_SERVER_HTTP_LISTENERS_H

#include "server/cli/settings.h"
#include "server/http/connection.h"
#include "server/http/listener.h"

struct listeners {
    struct listener items[TEXT_LIST_ITEMS]; /* the inherited ones are first */
    int count, inherited_count;
    int admitted_count; /* of the inherited ones */
};

/* Accepts on the daemon's own listeners at once. Blocks. Fails with ST_BAD_SETTING. */
enum status listeners_open(struct listeners *listeners, const struct settings *settings,
                           struct connections *connections, struct error *error);

/* Until this is called, the clients of inherited sockets wait in the kernel. */
enum status listeners_admit_inherited(struct listeners *listeners, struct connections *connections,
                                      struct error *error);

/* Whether a client waits on a socket that ends with the daemon, or with_inherited on any. */
bool listeners_have_backlog(const struct listeners *listeners, bool with_inherited);

/* TCP if there is one, since every client can use that. */
const struct listener *listeners_main(const struct listeners *listeners);

/* Removes the files of the daemon's own Unix sockets. */
void listeners_unlink(const struct listeners *listeners);

#endif
