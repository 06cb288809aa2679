/* A request of many files: each becomes a job, and the results go back in order while later files
 * still arrive. Loop thread only. */
#ifndef SACCADE_SERVER_REQUEST_STREAM_STREAM_H
#define SACCADE_SERVER_REQUEST_STREAM_STREAM_H

#include "server/request/stream/upload.h"

/* Takes over the request and the upload. Every job gets the model and options of `pattern`, which
 * is not kept. */
void stream_start(struct service *service, struct connection *connection, struct upload *upload,
                  const struct job *pattern);

#endif
