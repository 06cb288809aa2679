/* saccade check: load, warm up, report, exit. */
#ifndef SACCADE_SERVER_CLI_CHECK_H
#define SACCADE_SERVER_CLI_CHECK_H

#include "server/cli/settings.h"

/* Once in a process. Reports each model on standard output, and fails if any cannot be served. */
enum status check_run(const struct settings *settings, struct error *error);

#endif
