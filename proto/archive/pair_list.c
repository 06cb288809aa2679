#include "proto/archive/pair_list.h"

#include <stdio.h>
#include <string.h>
#include <strings.h>

bool pair_list_recognise(const char *file_name) {
    const char *dot = strrchr(file_name, '.');
    return dot && strcasecmp(dot, ".txt") == 0;
}

const char *pair_list_plain_name(const char *name) {
    while (strncmp(name, "./", 2) == 0) name += 2;
    return name;
}

enum status pair_list_read(struct slice list, size_t offset, struct pair_line *line,
                           struct error *error) {
    const char *start = list.data + offset, *end = memchr(start, '\n', list.size - offset);
    size_t bytes = end ? (size_t)(end - start) : list.size - offset;
    line->bytes = bytes + (end != NULL);
    line->count = 0;
    char text[MEMBER_NAME_BYTES], *rest;
    if (bytes >= sizeof text || memchr(start, '\0', bytes))
        return FAIL(error, ST_BAD_STREAM,
                    "the list of pairs must be UTF-8 text, with lines of under %d bytes",
                    MEMBER_NAME_BYTES);
    memcpy(text, start, bytes);
    text[bytes] = '\0';
    char *words = text + (!offset && strncmp(text, "\xEF\xBB\xBF", 3) == 0 ? 3 : 0);
    const char *dividers = strchr(words, '\t') ? "\t\r" : " \r";
    if (*words == '#' && *dividers == ' ') return ST_OK;
    for (const char *word; (word = strtok_r(words, dividers, &rest)); words = NULL) {
        if (line->count == 2)
            return FAIL(
                error, ST_BAD_STREAM,
                "the line '%.*s' has more than two names; put a tab between names that have spaces",
                bytes < 200 ? (int)bytes : 200, start);
        snprintf(line->names[line->count++], MEMBER_NAME_BYTES, "%s", pair_list_plain_name(word));
    }
    return ST_OK;
}
