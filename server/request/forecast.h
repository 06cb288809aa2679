/* How large a file's result is likely to be, judged by a stream's earlier files of about its size.
 * One thread at a time. */
#ifndef SACCADE_SERVER_REQUEST_FORECAST_H
#define SACCADE_SERVER_REQUEST_FORECAST_H

#include <stddef.h>

enum { FORECAST_CLASSES = 40 };

/* Zeroed is ready. A class holds the files whose sizes have the same number of bits. */
struct forecast {
    size_t reply_bytes[FORECAST_CLASSES]; /* 0 until one has been seen */
};

void forecast_learn(struct forecast *forecast, size_t file_bytes, size_t reply_bytes);

/* With nothing to go by it assumes the worst, up to `max_guess_bytes`. */
size_t forecast_reply_bytes(const struct forecast *forecast, size_t file_bytes,
                            size_t max_guess_bytes);

#endif
