/* Turns a batch's failure into what one job's client is told. */
#ifndef SACCADE_MODEL_EXECUTE_FAILURE_H
#define SACCADE_MODEL_EXECUTE_FAILURE_H

#include "model/job.h"

/* Sets job->error. cause must be another struct than that. */
void failure_explain(struct job *job, const struct error *cause);

#endif
