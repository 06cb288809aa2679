/* What the values of an output show about it: whether they are logits, or probabilities already.
 * For a head's settle. Any thread. */
#ifndef SACCADE_MODEL_HEADS_EVIDENCE_H
#define SACCADE_MODEL_HEADS_EVIDENCE_H

#include "model/heads/outputs.h"

struct evidence {
    float least, most;
    bool is_bounded;  /* there are values, and all are from 0 to 1 */
    bool is_softmax;  /* and each row sums to 1 */
    bool is_integral; /* there are values, and all are whole and not negative */
};

/* Gets one probe's values as float32. False if it needs no more. */
typedef bool probe_fn(const struct tensor *floats, void *context);

/* Visits the source in the call's own outputs, and then in those of the probes before `end`. */
enum status evidence_visit(const struct head_call *call, const struct head_source *source,
                           enum probe end, probe_fn *visit, void *context, struct error *error);

/* From those same values, in rows of that length. A row with a NaN is passed over. */
enum status evidence_gather(const struct head_call *call, const struct head_source *source,
                            enum probe end, size_t row_length, struct evidence *evidence,
                            struct error *error);

/* An untrained network's logits may all lie within 0..1, but then they lie close together. */
static inline bool evidence_fills_range(const struct evidence *evidence) {
    return evidence->is_bounded && evidence->most - evidence->least > 0.5F;
}

/* The refusal of an "activation" that the model has applied itself. */
enum status evidence_refuse_twice(const struct head_source *source, struct error *error);

#endif
