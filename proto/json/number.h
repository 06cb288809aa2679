/* One number of JSON, exactly. strtod alone would take most of the time that a tensor does, and a
 * double loses the last digits of a 64-bit integer. Any thread. */
#ifndef SACCADE_PROTO_JSON_NUMBER_H
#define SACCADE_PROTO_JSON_NUMBER_H

#include "proto/core/slice.h"

/* An exact double needs 767 digits and up to 323 zeros before them. */
enum { JSON_NUMBER_MAX_BYTES = 1100 };

/* digits * 10^exponent */
struct json_number {
    struct slice text;
    uint64_t digits;
    int exponent;
    bool is_negative;
    bool is_full;      /* digits has no room for another */
    bool is_truncated; /* and one that was left out is not 0 */
};

/* Steps *at over it. False, with *at unchanged, if no number within the limit begins there. */
bool json_number_take(const char **at, const char *end, struct json_number *number);

/* False unless it is whole, as 12, 12.0 and 1e+05 are, and fits in 64 bits without its sign. */
bool json_number_to_magnitude(const struct json_number *number, uint64_t *magnitude);

/* The nearest double or, with is_single, one that rounds to the same float as that. False if it is
 * too large for that type. */
bool json_number_to_real(const struct json_number *number, bool is_single, double *value);

#endif
