#include "model/heads/evidence.h"

#include "model/heads/scores.h"

#include <math.h>
#include <string.h>

enum status evidence_visit(const struct head_call *call, const struct head_source *source,
                           enum probe end, probe_fn *visit, void *context, struct error *error) {
    bool goes_on = true;
    if (!call->probe) end = PROBE_NOISE + 1;
    for (enum probe probe = PROBE_NOISE; goes_on && probe < end; probe++) {
        const struct head_call *probed = probe == PROBE_NOISE ? call : call->probe(call, probe);
        struct head_source found;
        struct error absent;
        if ((probe != PROBE_NOISE && !probed) ||
            head_find_source(probed, "", source->name, 0, &found, &absent) != ST_OK ||
            found.tensor->rank != source->tensor->rank)
            continue;
        struct tensor floats;
        enum status status = head_read_floats(call, &found, &floats, error);
        if (status == ST_OK) goes_on = visit(&floats, context);
        tensor_free(&floats);
        TRY(status);
    }
    return ST_OK;
}

/* Widened from 16 bits, a float has none of its lowest 13 set. */
static bool may_be_half(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return (bits & 0x1FFF) == 0;
}

struct gathering {
    struct evidence *evidence;
    size_t row_length, rows;
};

static void add_row(struct gathering *gathering, const float *row) {
    struct evidence evidence = *gathering->evidence;
    double sum = 0;
    bool halves = true;
    for (const float *value = row; value < row + gathering->row_length; value++) {
        if (isnan(*value)) return;
        evidence.least = fminf(evidence.least, *value);
        evidence.most = fmaxf(evidence.most, *value);
        evidence.is_integral &= *value >= 0 && *value == floorf(*value);
        halves &= may_be_half(*value);
        sum += *value;
    }
    evidence.is_bounded = evidence.least >= 0 && score_is_valid(evidence.most);
    evidence.is_softmax &= evidence.is_bounded && fabs(sum - 1) <= (halves ? 1e-2 : 1e-4);
    *gathering->evidence = evidence;
    gathering->rows++;
}

static bool add_rows(const struct tensor *floats, void *context) {
    struct gathering *gathering = context;
    size_t count = tensor_count(floats);
    for (size_t at = 0; at + gathering->row_length <= count; at += gathering->row_length)
        add_row(gathering, (const float *)floats->data + at);
    return gathering->evidence->is_bounded || gathering->evidence->is_integral;
}

enum status evidence_gather(const struct head_call *call, const struct head_source *source,
                            enum probe end, size_t row_length, struct evidence *evidence,
                            struct error *error) {
    *evidence = (struct evidence){INFINITY, -INFINITY, true, row_length > 1, true};
    struct gathering gathering = {evidence, row_length};
    TRY(evidence_visit(call, source, end, add_rows, &gathering, error));
    if (!gathering.rows) *evidence = (struct evidence){0};
    return ST_OK;
}

enum status evidence_refuse_twice(const struct head_source *source, struct error *error) {
    return FAIL_KEY(error, source, "activation", "it holds probabilities already, so use none");
}
