/* What can be learned from a program without running it, whatever file it came from. */
#ifndef SACCADE_RUNTIME_GRAPH_INSPECT_H
#define SACCADE_RUNTIME_GRAPH_INSPECT_H

#include "runtime/graph/program.h"

/* How it treats its batch, for the engine alone. */
struct program_traits {
    int64_t example_batch;      /* a batch size that it takes, in case it refuses one item */
    bool runs_along_first_axis; /* as nn.GRU does by default */
    const char *why_unservable; /* unless an I/O binding says how to call it; may be NULL */
};

/* Its graph is bound and analysed. Fills in all the facts but the format, and refuses a program
 * whose answers would be wrong. The text lasts as long as the graph. */
struct program_traits program_inspect(struct program *program, struct engine_facts *facts);

#endif
