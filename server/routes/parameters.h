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

/* Likewise for a route's own, which is a field of `values`. */
enum status parameter_set_field(const struct field *field, void *values, const char *text,
                                struct error *error);

/* Other servers' clients send names that are meant for a handler or a proxy, and those are skipped.
 * This is false for them, and true for ours. It is also true for a misspelling of one that changes
 * the answer, so that parameter_set refuses it. */
bool parameter_is_meant_for_us(const struct model *model, const char *name);

/* Whether it is format or dtype and, for one of those, whether it asks for what only /infer gives.
 * With any other value, it is the client's own. */
bool parameter_names_encoding(const char *name);
bool parameter_chooses_encoding(struct parameter parameter);

/* Refuses `latest` for a request of several items. */
enum status parameters_check_latest(const struct job_options *options, int item_count,
                                    struct error *error);

/* The query's timeout_ms, or 0. It is needed before there is a model. */
enum status parameters_read_timeout(const struct query *query, int64_t *timeout_ms,
                                    struct error *error);

#endif
