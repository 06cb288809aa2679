/* The source whose items are first the files of a body, which become features, and then pairs of
 * those. A body of two files is one pair. In any other, each file named *.txt has lines that name
 * two earlier files, to match them, or one, to let go of it. Loop thread only. */
#ifndef SACCADE_SERVER_REQUEST_PAIR_SOURCE_H
#define SACCADE_SERVER_REQUEST_PAIR_SOURCE_H

#include "server/request/held_files.h"
#include "server/request/inference.h"

/* It is at the start of the protocol's state. The owner sets the first part. */
struct pair_source {
    struct match_options options;
    struct model_ref matcher; /* with no model, and not awaited, for nearest neighbours */
    bool awaits_matcher;

    bool has_list; /* so that the reply is a stream */

    /* The rest is private. */
    struct held_files files;
    int64_t file_count;
    struct held_file *first_two[2];
    struct buffer list;
    size_t list_offset;
    bool has_body_ended, has_lone_pair;
    STAILQ_HEAD(, step) steps; /* one for each item in the window */
};

extern const struct item_source pair_source;

/* Due for each item that the sink gets. If it is a file and no pair, this keeps its features or its
 * error, and sets *is_pair to false. */
enum status pair_source_take(struct inference *inference, struct item *item, bool *is_pair,
                             struct error *error);

void pair_source_dispose(struct inference *inference);

#endif
