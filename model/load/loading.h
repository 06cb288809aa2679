/* What the commands of one model's load hand on to each other. */
#ifndef SACCADE_MODEL_LOAD_LOADING_H
#define SACCADE_MODEL_LOAD_LOADING_H

#include "model/execute/workers.h"
#include "model/load/dummy.h"

/* Zero all but the first three. */
struct loading {
    const struct scheduler_config *config;
    struct workers *workers;
    struct model *model;
    struct buffer archive;
    struct model_input example;  /* at the model's example size, or a guess for a GPU's sake */
    struct dummy_jobs reference; /* the plain graph's outputs for it on the CPU, or empty */
    bool gpu_chosen;             /* so the CPU cannot take the place of one that fails */
    bool first_gpu;              /* the one that decides the batch size */
    int graphs;
    double best_ms;
};

#endif
