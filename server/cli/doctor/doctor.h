/* saccade doctor: loads the models as serve does, and reports on the machine and on where their
 * time goes. Main thread. */
#ifndef SACCADE_SERVER_CLI_DOCTOR_DOCTOR_H
#define SACCADE_SERVER_CLI_DOCTOR_DOCTOR_H

#include "server/cli/commands.h"
#include "server/cli/doctor/shapes.h"
#include "server/cli/settings.h"

struct doctor_options {
    bool json;
    struct shapes shapes;
};

/* Its context is a struct doctor_options. Fails with ST_BAD_SETTING. */
command_flag_fn doctor_take_flag;

/* Prints the report on standard output, even if it then fails. What it finds is no failure. If
 * loading or one model takes longer than hang_timeout_s, it ends the process. */
enum status doctor_run(const struct settings *settings, const struct doctor_options *options,
                       struct error *error);

#endif
