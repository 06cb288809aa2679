/* A model in words, for the start-up message and for saccade check. Once it is loaded. */
#ifndef SACCADE_SERVER_CLI_DESCRIBE_H
#define SACCADE_SERVER_CLI_DESCRIBE_H

#include "model/config.h"

/* The name, with the version unless that is 1. */
void describe_name(const char *name, const char *version, struct buffer *out);

/* Its device and kernels. */
void describe_engine(struct model *model, const struct tuning *tuning, struct buffer *out);

#endif
