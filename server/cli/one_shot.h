/* For the commands that load every model once, report on them and exit. */
#ifndef SACCADE_SERVER_CLI_ONE_SHOT_H
#define SACCADE_SERVER_CLI_ONE_SHOT_H

#include "server/service.h"

/* It gets the outcome of the start, and leaves the command's in its place. It may use the
 * scheduler, if there is one. */
typedef void one_shot_report(void *context, struct service *service, struct error *outcome);

/* Once in a process. One model's failure does not stop the others. It calls `report` once, whatever
 * the outcome, and ends the process itself if a GPU is lost. */
enum status one_shot_run(const struct settings *settings, bool keeps_notes, one_shot_report *report,
                         void *context, struct error *error);

#endif
