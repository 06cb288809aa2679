/* Protocol Buffers' text format, read with no schema. Any thread. */
#ifndef SACCADE_PROTO_OIP_PBTXT_H
#define SACCADE_PROTO_OIP_PBTXT_H

#include "proto/core/status.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { PBTXT_MAX_BYTES = 1 << 20, PBTXT_MAX_DEPTH = 32, PBTXT_MAX_KEY_BYTES = 127 };

enum pbtxt_kind {
    PBTXT_MESSAGE,
    PBTXT_STRING,
    PBTXT_WORD,      /* a number, a truth value or an enumerator */
    PBTXT_EMPTY_LIST /* any other list gives a field for each of its values */
};

struct pbtxt {
    enum pbtxt_kind kind;
    int line;
    bool is_listed; /* it stood in [] */
    const char *key;
    struct pbtxt *fields; /* a message's first */
    struct pbtxt *next;
    char text[]; /* of a word, or of a string with its escapes undone; else empty */
};

/* Gives the outermost message. Fails with `failure` and the line, or ST_OUT_OF_MEMORY. pbtxt_free
 * is due whatever the outcome. */
enum status pbtxt_read(const char *text, size_t size, enum status failure, struct pbtxt **root,
                       struct error *error);
void pbtxt_free(struct pbtxt *root);

/* The first value of that key, and the next of the same key; or NULL. message may be NULL. */
const struct pbtxt *pbtxt_find(const struct pbtxt *message, const char *key);
const struct pbtxt *pbtxt_again(const struct pbtxt *field);
#define EACH_PBTXT(field, message, key)                                                            \
    const struct pbtxt *field = pbtxt_find(message, key);                                          \
    field;                                                                                         \
    (field) = pbtxt_again(field)

/* Its text, or "" if there is none. */
const char *pbtxt_text(const struct pbtxt *message, const char *key);

/* False unless the field is a word of that kind. field may be NULL. */
bool pbtxt_to_integer(const struct pbtxt *field, int64_t *value);
bool pbtxt_to_bool(const struct pbtxt *field, bool *value);

#endif
