/* The daemon's life: listen, load, serve, drain. */
#ifndef SACCADE_SERVER_SERVER_H
#define SACCADE_SERVER_SERVER_H

#include "server/cli/settings.h"

/* Once in a process. Runs the loop on this thread until SIGTERM or SIGINT has drained it, or
 * start-up fails. It ends the process itself where a thread cannot be waited for, and where a
 * service manager must not restart it. */
enum status server_run(const struct settings *settings, struct error *error);

#endif
