/* A text file with the names of two images on each line, as hloc writes it. Names are divided by a
 * tab if the line has one, and otherwise by spaces. Any thread. */
#ifndef SACCADE_PROTO_ARCHIVE_PAIR_LIST_H
#define SACCADE_PROTO_ARCHIVE_PAIR_LIST_H

#include "proto/archive/member.h"

struct pair_line {
    char names[2][MEMBER_NAME_BYTES];
    int count;    /* 0 for a blank line or a comment */
    size_t bytes; /* with its end */
};

bool pair_list_recognise(const char *file_name);

/* Without the "./" that tar may put before it. */
const char *pair_list_plain_name(const char *name);

/* The line that begins at the offset, which is inside the list. Fails with ST_BAD_STREAM. */
enum status pair_list_read(struct slice list, size_t offset, struct pair_line *line,
                           struct error *error);

#endif
