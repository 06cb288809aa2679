/* Recognises the steps that scale and shift each channel by constants. */
#include "runtime/graph/match.h"

#include <math.h>

struct affine affine_identity(struct optimiser *optimiser, int channels, int axes_after) {
    struct affine affine = {channels,
                            axes_after,
                            ARENA_NEW(&optimiser->scratch, double, channels),
                            ARENA_NEW(&optimiser->scratch, double, channels),
                            .least_rank = axes_after + 1,
                            .most_rank = TENSOR_MAX_RANK};
    for (int i = 0; i < channels; i++) affine.scale[i] = 1;
    return affine;
}

/* One value for each channel; those of `if_none` if the argument is None. NULL if it is neither. */
static double *norm_argument(struct optimiser *optimiser, const struct value *value, int channels,
                             double if_none) {
    bool is_given = is_weight(value) && value->view->rank == 1 && value->view->shape[0] == channels;
    if (!is_given && (!is_none(value) || isnan(if_none))) return NULL;
    const float *given = is_given ? optimiser->engine->floats(value, &optimiser->scratch) : NULL;
    double *values = ARENA_NEW(&optimiser->scratch, double, channels);
    for (int i = 0; i < channels; i++) values[i] = given ? given[i] : if_none;
    return values;
}

static bool match_batch_norm(struct optimiser *optimiser, const struct node *node,
                             struct affine *step) {
    const struct value *training = node_argument(node, "training");
    double epsilon = constant_number(optimiser, node_argument(node, "eps"));
    if ((training && !is_false(training)) || isnan(epsilon)) return false;
    int channels = step->channels;
    double *gain = norm_argument(optimiser, node_argument(node, "weight"), channels, 1);
    double *offset = norm_argument(optimiser, node_argument(node, "bias"), channels, 0);
    double *mean = norm_argument(optimiser, node_argument(node, "running_mean"), channels, NAN);
    double *variance = norm_argument(optimiser, node_argument(node, "running_var"), channels, NAN);
    if (!gain || !offset || !mean || !variance) return false;
    for (int i = 0; i < channels; i++) {
        step->scale[i] = gain[i] / sqrt(variance[i] + epsilon);
        step->shift[i] = offset[i] - mean[i] * step->scale[i];
    }
    step->least_rank = step->most_rank = step->axes_after + 2; /* its channels are axis 1 */
    return true;
}

/* A constant operand's value for each channel. */
static bool match_operand(struct optimiser *optimiser, const struct value *operand,
                          struct affine *step, double values[]) {
    double number = constant_number(optimiser, operand);
    const float *given = NULL;
    if (isnan(number)) {
        if (!is_weight(operand)) return false;
        int64_t count = view_count(operand->view);
        if (count != view_length(operand->view, -1 - step->axes_after) ||
            (count != 1 && count != step->channels))
            return false;
        given = optimiser->engine->floats(operand, &optimiser->scratch);
        number = given[0];
        if (count == 1) given = NULL;
        if (operand->view->rank > step->least_rank) step->least_rank = operand->view->rank;
    }
    for (int i = 0; i < step->channels; i++) values[i] = given ? given[i] : number;
    return true;
}

static bool match_arithmetic(struct optimiser *optimiser, const struct node *node,
                             const struct value *x, struct affine *step) {
    bool is_first = node_input(node, 0) == x, adds = node_is(node, "add sub");
    const struct value *mode = node_argument(node, "rounding_mode");
    if ((!is_first && (node_input(node, 1) != x || node_is(node, "sub div"))) ||
        (adds && constant_number(optimiser, node_argument(node, "alpha")) != 1) ||
        (mode && !is_none(mode)) ||
        !match_operand(optimiser, node_input(node, is_first), step,
                       adds ? step->shift : step->scale))
        return false;
    bool subtracts = node_is(node, "sub"), divides = node_is(node, "div");
    for (int i = 0; i < step->channels; i++) {
        if (subtracts) step->shift[i] = -step->shift[i];
        if (divides) step->scale[i] = 1 / step->scale[i];
    }
    return true;
}

bool match_affine(struct optimiser *optimiser, const struct node *node, const struct value *x,
                  struct affine *affine) {
    bool is_norm =
        node_is(node, "batch_norm native_batch_norm _native_batch_norm_legit_no_training");
    if (is_norm ? node_input(node, 0) != x : !node_is(node, "add sub mul div")) return false;
    struct affine step = affine_identity(optimiser, affine->channels, affine->axes_after);
    if (is_norm ? !match_batch_norm(optimiser, node, &step)
                : !match_arithmetic(optimiser, node, x, &step))
        return false;
    if (x->view && (x->view->rank < step.least_rank || x->view->rank > step.most_rank))
        return false;
    /* An infinite factor would make NaN of sums that had been infinite. */
    for (int i = 0; i < step.channels; i++)
        if (!isfinite((float)step.scale[i]) || !isfinite((float)step.shift[i])) return false;

    for (int i = 0; i < step.channels; i++) {
        affine->scale[i] *= step.scale[i];
        affine->shift[i] = affine->shift[i] * step.scale[i] + step.shift[i];
    }
    if (step.least_rank > affine->least_rank) affine->least_rank = step.least_rank;
    if (step.most_rank < affine->most_rank) affine->most_rank = step.most_rank;
    return true;
}
