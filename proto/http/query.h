/* The parameters after the "?" in a URL. Any thread. */
#ifndef SACCADE_PROTO_HTTP_QUERY_H
#define SACCADE_PROTO_HTTP_QUERY_H

#include "proto/core/status.h"

#include <stdbool.h>
#include <stddef.h>

enum { QUERY_MAX_PARAMETERS = 32 };

struct query {
    struct parameter {
        const char *name, *value;
    } parameters[QUERY_MAX_PARAMETERS];
    int count;
};

/* These undo % escapes in place. False for a malformed one, and in text for %00. */
bool percent_decode_bytes(char *text, size_t *bytes);
bool percent_decode(char *text);

/* Decodes text in place; the query points into it. A repeated name is ST_BAD_PARAMETER. */
enum status query_parse(char *text, struct query *query, struct error *error);

/* The same in two steps, for a route that skips some names. The second fails if an earlier
 * parameter has this one's name. */
enum status query_parse_repeats(char *text, struct query *query, struct error *error);
enum status query_check_single(const struct query *query, int index, struct error *error);

/* NULL if it is absent. */
const char *query_get(const struct query *query, const char *name);

#endif
