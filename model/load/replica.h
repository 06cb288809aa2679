/* Readies one model on one device. Each function is a command for that device's worker, and takes
 * the struct loading. */
#ifndef SACCADE_MODEL_LOAD_REPLICA_H
#define SACCADE_MODEL_LOAD_REPLICA_H

#include "model/execute/worker.h"
#include "model/load/dummy.h"

/* What the commands of one model's load hand on to each other. Zero all but the first two. */
struct loading {
    const struct scheduler_config *config;
    struct model *model;
    struct buffer archive;
    struct model_input example;  /* at the model's example size, or a guess for a GPU's sake */
    struct dummy_jobs reference; /* the plain graph's outputs for it on the CPU, or empty */
    bool gpu_chosen;             /* so the CPU cannot take the place of one that fails */
    bool first_gpu;              /* the one that decides the batch size */
    int graphs;
    double best_ms;
};

/* On the CPU, first: reads the file and finds an example. */
worker_command_fn replica_open;
/* On the CPU, before it is tuned: fills in the reference, which a GPU needs. */
worker_command_fn replica_keep_reference;
/* Verifies and warms the CPU's copy, or loads, checks, verifies and warms a GPU's. */
worker_command_fn replica_ready_cpu, replica_ready_gpu;
/* Sets best_ms. */
worker_command_fn replica_time;
worker_command_fn replica_unload;

void loading_dispose(struct loading *loading);

#endif
