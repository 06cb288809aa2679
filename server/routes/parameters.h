/* What a request may set in its jobs' options, whichever protocol brings it. Any thread. */
#ifndef SACCADE_SERVER_ROUTES_PARAMETERS_H
#define SACCADE_SERVER_ROUTES_PARAMETERS_H

#include "model/job.h"
#include "proto/http/query.h"

enum { MAX_TIMEOUT_MS = 24 * 60 * 60 * 1000 };

/* Whether every model takes it, or this one's head does. */
bool parameter_is_known(const struct model *model, const char *name);

/* Fails with ST_BAD_PARAMETER, also for a name that is not known. The sentence then lists
 * also_known too: the route's own, with commas. */
enum status parameter_set(const struct model *model, struct job_options *options,
                          struct parameter parameter, const char *also_known, struct error *error);

/* The query's timeout_ms, or 0. It is needed before there is a model. */
enum status parameters_read_timeout(const struct query *query, int64_t *timeout_ms,
                                    struct error *error);

#endif
