/* Readies one model on one device. Each function is a command for that device's worker, and takes
 * the struct loading. */
#ifndef SACCADE_MODEL_LOAD_REPLICA_H
#define SACCADE_MODEL_LOAD_REPLICA_H

#include "model/load/loading.h"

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
