/* The daemon's life: listen, load, serve, drain. */
#ifndef SACCADE_SERVER_SERVER_H
#define SACCADE_SERVER_SERVER_H

#include "server/settings.h"

/* Once in a process. Runs the loop on this thread until SIGTERM or SIGINT has drained it, or
 * start-up fails. If the drain outlasts its deadline, or a second signal comes, it ends the
 * process. */
enum status server_run(const struct settings *settings, struct error *error);

#endif
