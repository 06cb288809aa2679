/* All of the daemon's listeners: those that a service manager holds for it, and its own. Loop
 * thread only. */
#ifndef SACCADE_SERVER_HTTP_ENTRANCES_H
#define SACCADE_SERVER_HTTP_ENTRANCES_H

#include "server/cli/settings.h"
#include "server/http/connection.h"
#include "server/http/listener.h"

struct entrances {
    struct listener items[TEXT_LIST_ITEMS]; /* the inherited ones are first */
    int count, inherited_count;
    int admitted_count; /* of the inherited ones */
};

/* Accepts on the daemon's own listeners at once. Blocks. Fails with ST_BAD_SETTING. */
enum status entrances_open(struct entrances *entrances, const struct settings *settings,
                           struct connections *connections, struct error *error);

/* Until this is called, the clients of inherited sockets wait in the kernel. */
enum status entrances_admit_inherited(struct entrances *entrances, struct connections *connections,
                                      struct error *error);

/* Whether a client waits on a socket that ends with the daemon, or with_inherited on any. */
bool entrances_have_backlog(const struct entrances *entrances, bool with_inherited);

/* TCP if there is one, since every client can use that. */
const struct listener *entrances_main(const struct entrances *entrances);

/* Removes the files of the daemon's own Unix sockets. */
void entrances_unlink(const struct entrances *entrances);

#endif
