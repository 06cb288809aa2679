/* Follows a request's values through a bound and analysed graph. */
#ifndef SACCADE_RUNTIME_GRAPH_FLOW_H
#define SACCADE_RUNTIME_GRAPH_FLOW_H

#include "runtime/graph/match.h"
#include "runtime/graph/program.h"

struct flow {
    bool decides_by_value;      /* so that an output's shape may follow the values */
    bool runs_along_first_axis; /* a recurrent layer takes the batch for its sequence */
    bool ends_in_layer;         /* each output is a linear layer's or a convolution's */
    bool answers_from_state;    /* an output depends on what was in a weight that it overwrites */
    /* Completes "it ...". NULL unless an output depends on other items in a way that comparing a
     * batch with single items can miss, as after `if x.max() > 1`. */
    const char *how_it_mixes;
};

/* Also tells each of the tensors' specs about the first layer or the tables that it reaches. */
struct flow follow_inputs(struct program *program, struct input_spec specs[]);

#endif
