/* The sink of a stream on /infer: a line or a tar's members for each item, in order, while later
 * files still arrive, and then a last line. */
#ifndef SACCADE_SERVER_REQUEST_STREAM_STREAM_SINK_H
#define SACCADE_SERVER_REQUEST_STREAM_STREAM_SINK_H

#include "server/request/inference.h"

extern const struct result_sink stream_sink;

#endif
