/* Readies one model on one device. Each function is an errand for that device's worker, and takes
 * the struct loading. */
#ifndef SACCADE_MODEL_LOAD_REPLICA_H
#define SACCADE_MODEL_LOAD_REPLICA_H

#include "model/execute/worker.h"
#include "model/load/trial.h"

/* What the errands of one model's load hand on to each other. Zero all but the first two. */
struct loading {
    const struct fleet_config *config;
    struct model *model;
    struct buffer archive;
    struct model_input example; /* at the model's example size, if it has one */
    struct trial reference;     /* the plain graph's outputs for it, on the CPU */
    bool gpu_chosen;            /* so a GPU's other answer is reported, and not refused */
    bool first_gpu;             /* the one that decides the batch size */
    int graphs;
    double best_ms;
};

/* On the CPU, first: reads the file and finds an example. */
errand_fn replica_open;
/* On the CPU, before it is tuned: fills in the reference, which a GPU needs. */
errand_fn replica_keep_reference;
/* Proves and warms the CPU's copy, or loads, checks, proves and warms a GPU's. */
errand_fn replica_ready_cpu, replica_ready_gpu;
/* Sets best_ms. */
errand_fn replica_time;
errand_fn replica_unload;

void loading_dispose(struct loading *loading);

#endif
