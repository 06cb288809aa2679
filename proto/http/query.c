#include "proto/http/query.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

bool percent_decode_bytes(char *text, size_t *bytes) {
    char *to = text;
    for (const char *at = text, *end = text + *bytes; at < end; at++, to++) {
        if (*at != '%') {
            *to = *at;
            continue;
        }
        if (end - at < 3 || !isxdigit((unsigned char)at[1]) || !isxdigit((unsigned char)at[2]))
            return false;
        *to = (char)strtol((char[]){at[1], at[2], '\0'}, NULL, 16);
        at += 2;
    }
    *bytes = (size_t)(to - text);
    return true;
}

bool percent_decode(char *text) {
    size_t bytes = strlen(text);
    if (!percent_decode_bytes(text, &bytes)) return false;
    text[bytes] = '\0';
    return strlen(text) == bytes;
}

enum status query_parse_repeats(char *text, struct query *query, struct error *error) {
    query->count = 0;
    for (char *name; (name = strsep(&text, "&"));) {
        if (!*name) continue;
        for (char *plus = name; (plus = strchr(plus, '+'));) *plus = ' ';
        char *value = strchrnul(name, '=');
        if (*value) *value++ = '\0';
        if (!percent_decode(name) || !percent_decode(value))
            return FAIL(error, ST_BAD_PARAMETER,
                        "the parameter '%.64s' has a bad %% escape; write a plain %% as %%25",
                        name);
        if (query->count == QUERY_MAX_PARAMETERS)
            return FAIL(error, ST_BAD_PARAMETER, "the query has more than %d parameters",
                        QUERY_MAX_PARAMETERS);
        query->parameters[query->count++] = (struct parameter){name, value};
    }
    return ST_OK;
}

enum status query_check_single(const struct query *query, int index, struct error *error) {
    const struct parameter *given = &query->parameters[index];
    if (query_get(query, given->name) == given->value) return ST_OK;
    return FAIL(error, ST_BAD_PARAMETER, "the parameter '%.64s' is given twice; keep one",
                given->name);
}

enum status query_parse(char *text, struct query *query, struct error *error) {
    TRY(query_parse_repeats(text, query, error));
    for (int i = 1; i < query->count; i++) TRY(query_check_single(query, i, error));
    return ST_OK;
}

const char *query_get(const struct query *query, const char *name) {
    for (int i = 0; i < query->count; i++)
        if (strcmp(query->parameters[i].name, name) == 0) return query->parameters[i].value;
    return NULL;
}
