/* The source whose items are the files in a request's body. A body of several makes the request a
 * stream if its protocol has a stream_sink. Otherwise the body is one file, just as it was sent.
 * With frame options, it gives way to the source for a video or for pages. */
#ifndef SACCADE_SERVER_REQUEST_FILE_SOURCE_H
#define SACCADE_SERVER_REQUEST_FILE_SOURCE_H

#include "server/request/inference.h"

extern const struct item_source file_source;

/* Its entries, for a source that builds on it. They keep the inference's source_state. */
enum status file_source_open(struct inference *inference, struct error *error);
enum source_step file_source_next(struct inference *inference, struct unpacked_file *file,
                                  struct error *error);
void file_source_close(struct inference *inference);

#endif
