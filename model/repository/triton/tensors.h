/* The inputs or the outputs that a config.pbtxt declares. Any thread. */
#ifndef SACCADE_MODEL_REPOSITORY_TRITON_TENSORS_H
#define SACCADE_MODEL_REPOSITORY_TRITON_TENSORS_H

#include "model/repository/labels.h"
#include "model/repository/triton/schema.h"
#include "proto/oip/datatype.h"
#include "runtime/io_binding.h"

struct triton_tensor {
    struct bound_tensor terms;
    enum datatype datatype;
    enum triton_format format;
    bool optional;
    const char *label_file; /* in the tree that it was read from; empty for none */
    struct labels labels;   /* for whoever reads that file to fill in */
};

/* Zeroed is empty. */
struct triton_tensors {
    struct triton_tensor *items;
    int count;
    bool are_numbered; /* all are named NAME__INDEX; if not, their positions follow their order */
};

/* Reads every value of the key from a checked tree. triton_tensors_free is due whatever the
 * outcome. */
enum status triton_tensors_read(const struct pbtxt *root, const char *key, int most,
                                struct triton_tensors *tensors, struct error *error);
void triton_tensors_free(struct triton_tensors *tensors);

/* Such as "[3, -1, -1]". */
void dims_describe(const struct dims *dims, struct buffer *out);

#endif
