/* What a service manager hands to the daemon: sockets and a credential. For start-up, before other
 * threads can read the environment. */
#ifndef SACCADE_SERVER_SYSTEMD_INHERITED_H
#define SACCADE_SERVER_SYSTEMD_INHERITED_H

#include "proto/core/status.h"

#include <limits.h>
#include <stdbool.h>

enum { FIRST_HANDED_SOCKET = 3 };

/* By the protocol of sd_listen_fds(3), whose variables it removes. Fails with ST_BAD_SETTING. */
enum status inherited_count_sockets(int most, int *count, struct error *error);

/* Gives the path of the credential saccade.tokens, if there is one. */
bool inherited_find_tokens(char path[PATH_MAX]);

#endif
