/* The source for frames=all, whose items are the pages of one file: all of a TIFF's, or else the
 * file itself. It takes over from the file source, once the file is whole. */
#ifndef SACCADE_SERVER_REQUEST_FRAMES_PAGE_SOURCE_H
#define SACCADE_SERVER_REQUEST_FRAMES_PAGE_SOURCE_H

#include "server/request/inference.h"

/* From inside the `next` of a source that has been closed, which it continues. It takes the file.
 */
enum source_step page_source_take_over(struct inference *inference, struct unpacked_file *file,
                                       struct error *error);

#endif
