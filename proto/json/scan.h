/* Steps through strict JSON in UTF-8 without building a tree, and says what is wrong and where.
 * cJSON can do neither, loses the digits of large integers, and is for one thread at a time.
 * The first mistake is remembered and ends every loop, so a reader checks once. Any thread. */
#ifndef SACCADE_PROTO_JSON_SCAN_H
#define SACCADE_PROTO_JSON_SCAN_H

#include "proto/core/buffer.h"

#include <stdint.h>

enum { JSON_MAX_DEPTH = 100 };

enum json_kind {
    JSON_MISTAKE,
    JSON_OBJECT,
    JSON_ARRAY,
    JSON_STRING,
    JSON_NUMBER,
    JSON_TRUE,
    JSON_FALSE,
    JSON_NULL,
};

/* Set at and end, and zero the rest. */
struct json_scanner {
    const char *at, *end;
    const char *token;   /* where the last value or key began, or where the mistake is */
    const char *mistake; /* a clause that names it, or NULL */
    int depth;
    bool just_entered;
};

/* Steps over the next value, or into it if it is an object or an array. A string's contents replace
 * those of `string`, unless that is NULL, and hold no NUL. A number lies from token to at. */
enum json_kind json_scan_value(struct json_scanner *scanner, struct buffer *string);

/* Each is true if a value follows, and otherwise steps out of the object or array. */
bool json_scan_key(struct json_scanner *scanner, struct buffer *key);
bool json_scan_item(struct json_scanner *scanner);

/* Steps over the next value and all that is in it. */
void json_skip_value(struct json_scanner *scanner);

/* False unless the next value is written as digits alone, and fits. */
bool json_scan_count(struct json_scanner *scanner, int64_t *count);

/* True if there has been no mistake and only white space is left. */
bool json_scan_end(struct json_scanner *scanner);

#endif
