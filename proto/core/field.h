/* Named values that users set, described by tables. Settings, manifests and query parameters share
 * this, so that they accept the same spellings and refuse in the same words. Any thread. */
#ifndef SACCADE_PROTO_CORE_FIELD_H
#define SACCADE_PROTO_CORE_FIELD_H

#include "proto/core/buffer.h"

#include <stdint.h>

struct cJSON;

#define MEMBER_SIZE(type, member) sizeof(((type *)0)->member)

enum field_kind {
    FIELD_INTEGER, /* int64_t from low to high */
    FIELD_BYTES,   /* the same, written with an optional unit */
    FIELD_REAL,    /* double from low to high; its word stands for NaN */
    FIELD_BOOL,    /* bool */
    FIELD_CHOICE,  /* int64_t: an index into choices */
    FIELD_TEXT,    /* char[high] */
    FIELD_LIST,    /* struct text_list: each value, split at commas, adds to it */
};

enum { TEXT_LIST_ITEMS = 16, TEXT_LIST_ITEM_BYTES = 1024 + 1 };

struct text_list {
    int count;
    char items[TEXT_LIST_ITEMS][TEXT_LIST_ITEM_BYTES];
};

/* A table of these ends with a row that has no name. */
struct field {
    const char *name;
    enum field_kind kind;
    size_t offset; /* in the struct that the table describes */
    double low, high;
    const char *const *choices; /* ends with NULL */
    const char *word;           /* such as "auto": stands for word_value in an integer field */
    int64_t word_value;
    bool required;                  /* in an object */
    const char *initial;            /* the default, as a user would write it; NULL for zero */
    const char *placeholder, *help; /* for --help */
};

const struct field *field_find(const struct field *table, const char *name);
void fields_set_initial(const struct field *table, void *values);

/* Appends the names, with ", " before each unless out is empty. */
void fields_list_names(const struct field *table, struct buffer *out);

/* A JSON array that gives each field's name, type, range and word, with its value as the default.
 * For a table of numbers and booleans. */
void fields_describe(const struct field *table, const void *values, struct buffer *out);

/* These fail with ST_BAD_PARAMETER and a message that goes on from the field's name, which the
 * caller puts in front as the user spelt it: "must be ..., not ...". */
enum status field_set_text(const struct field *field, void *values, const char *text,
                           struct error *error);
enum status field_set_json(const struct field *field, void *values, const struct cJSON *json,
                           struct error *error);

/* Sets a field from each member of a JSON object, except those named in `others` (NULL-terminated,
 * or NULL), which are the caller's. Any other key is refused. */
enum status fields_set_object(const struct field *table, void *values, const struct cJSON *object,
                              const char *const *others, struct error *error);

#endif
