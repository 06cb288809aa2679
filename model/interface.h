/* The tensors that a loaded model takes and returns, as a client that sends whole batches is told
 * of them. Constant once made. */
#ifndef SACCADE_MODEL_INTERFACE_H
#define SACCADE_MODEL_INTERFACE_H

#include "model/repository/labels.h"
#include "proto/oip/datatype.h"

#include <string.h>

enum { INTERFACE_MAX_BATCH = 4096 }; /* for a model that states no limit */

/* An input under the name that a job binds it by, or an output under its name in a job's result. */
struct tensor_spec {
    char name[TENSOR_NAME_BYTES];
    enum datatype datatype;
    int rank;                       /* with no batch axis; may be UNKNOWN_RANK */
    int64_t shape[TENSOR_MAX_RANK]; /* -1 for any length */
    bool optional;
    bool is_number; /* an argument of the model, whose one value may be for every item */
    const struct labels *labels; /* of an output's elements, or NULL */
};

struct tensor_specs {
    struct tensor_spec *items;
    int count;
};

/* Zeroed is empty. */
struct interface {
    /* The items that one request may hold along its first axis. With 0 there is no such axis: a
     * request's tensors are one job's, and that job's outputs are the reply's. */
    int max_batch_size;
    struct tensor_specs inputs, outputs; /* no outputs if they are not known */
};

void interface_free(struct interface *interface);

/* Gives it `count` zeroed items, in place of any that it had. */
enum status tensor_specs_reserve(struct tensor_specs *all, int count, struct error *error);

/* How many of them are not numbers. Those come last. */
static inline int tensor_specs_count_tensors(const struct tensor_specs *all) {
    int count = all->count;
    while (count && all->items[count - 1].is_number) count--;
    return count;
}

/* NULL if there is none of that name. */
static inline const struct tensor_spec *tensor_specs_find(const struct tensor_specs *all,
                                                          const char *name) {
    for (int i = 0; i < all->count; i++)
        if (strcmp(all->items[i].name, name) == 0) return &all->items[i];
    return NULL;
}

#endif
