#include "server/request/forecast.h"

enum { WORST_GROWTH = 4096 }; /* deflate's best ratio, and then bytes to floats */

static int class_of(size_t file_bytes) {
    int bits = file_bytes ? 64 - __builtin_clzll(file_bytes) : 0;
    return bits < FORECAST_CLASSES ? bits : FORECAST_CLASSES - 1;
}

/* A large result is believed at once, and forgotten slowly. */
void forecast_learn(struct forecast *forecast, size_t file_bytes, size_t reply_bytes) {
    size_t *known = &forecast->reply_bytes[class_of(file_bytes)];
    size_t faded = *known - *known / 8;
    *known = reply_bytes > faded ? reply_bytes : faded;
}

size_t forecast_reply_bytes(const struct forecast *forecast, size_t file_bytes,
                            size_t max_guess_bytes) {
    const size_t *known = forecast->reply_bytes;
    int own = class_of(file_bytes);
    if (known[own]) return known[own];
    if (own + 1 < FORECAST_CLASSES && known[own + 1]) return known[own + 1];
    if (own > 0 && known[own - 1]) return 2 * known[own - 1];
    return file_bytes < max_guess_bytes / WORST_GROWTH ? file_bytes * WORST_GROWTH
                                                       : max_guess_bytes;
}
