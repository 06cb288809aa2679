/* What a config.pbtxt says of a model. See docs/triton.md. Any thread. */
#ifndef SACCADE_MODEL_REPOSITORY_TRITON_CONFIG_H
#define SACCADE_MODEL_REPOSITORY_TRITON_CONFIG_H

#include "model/repository/triton/tensors.h"
#include "runtime/engine.h"

struct triton_config {
    struct pbtxt *tree;
    const char *name, *model_file; /* in the tree; empty if they are not given */
    bool is_compiled;              /* for AOTInductor, whose file is model.pt2 by default */
    bool is_onnx;                  /* and so model.onnx */
    int64_t max_batch_size;
    enum device_wish device;
    struct triton_tensors inputs, outputs;
    struct io_binding io_binding; /* of those */
    struct buffer ignored;        /* the keys that have no effect, with ", " between them */
};

/* Fails with ST_BAD_MODEL for a mistake, and for what is not supported. triton_config_free is due
 * whatever the outcome, and takes NULL. */
enum status triton_config_parse(const char *text, size_t size, struct triton_config **config,
                                struct error *error);
void triton_config_free(struct triton_config *config);

/* False for one that leaves them to the model's file, and for NULL. */
static inline bool triton_declares_tensors(const struct triton_config *config) {
    return config && config->inputs.count;
}

/* By its version_policy, given how many versions are higher. */
bool triton_serves_version(const struct triton_config *config, const char *version, int higher);

#endif
