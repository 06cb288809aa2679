/* saccade probe: a health check for where there is no curl. It never opens libtorch. */
#ifndef SACCADE_SERVER_CLI_PROBE_H
#define SACCADE_SERVER_CLI_PROBE_H

#include "proto/core/status.h"

/* Takes the arguments that follow the command: its own flags, and the daemon's settings. Succeeds
 * if that daemon is ready, or with --live, alive. It blocks, and at --timeout-s ends the process.
 */
enum status probe_run(int count, char **arguments, struct error *error);

#endif
