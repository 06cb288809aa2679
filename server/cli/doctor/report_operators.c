/* Which operators are abnormally slow, and what to try. */
#include "server/cli/doctor/report.h"

#include <stdio.h>
#include <string.h>

/* Healthy convolutions take a few times their least. An operator with no count of flops may be a
 * scalar loop: ResNet's pool takes 40 to 110 times as long as a copy. */
#define SLOW_FACTOR 25.0
#define SLOW_FACTOR_UNCOUNTED 250.0
#define SLOW_SHARE 0.25
#define LEAST_SLOW_MS 1.0
#define DOMINANT_SHARE 0.5
/* A row of this many calls is a loop. One this short does little but dispatch. */
#define LOOP_CALLS 500
#define TINY_CALL_MS 0.01

#define DENSE_ADVICE "Its input is not contiguous: call .contiguous() after the permute or slice."
#define DOUBLES_ADVICE "It runs in float64: export the model with .float()."
#define COPY_ADVICE "It copies a permuted tensor: keep one order of axes through the model."

/* By a part of the name; the first match counts. An operator that is not here and has no count of
 * flops, such as a sort or an LSTM, does work that its sizes do not show, and is never judged. */
static const struct {
    const char *part, *advice;
} remedies[] = {
    {"conv_transpose", "Upsample and then convolve, or use a 1x1 convolution and pixel_shuffle."},
    {"conv", "Try channels in multiples of 16, fewer groups, or a smaller kernel or dilation."},
    {"pool", "Pool a wide window in one pass for each axis, as (9, 1) and then (1, 9)."},
    {"norm", "Fold it into the layer before it, or normalise along the last axis."},
    {"softmax", "Take it along the last axis."},
    {"upsample", "Try mode='nearest', or scale fewer channels."},
    {"grid_sampler", "Sample fewer points or fewer channels."},
    {"unfold", "Use a convolution in its place."},
    {"im2col", "Use a convolution in its place."},
    {"contiguous", COPY_ADVICE},
};

static const char *remedy_for(const struct operator_call *call) {
    for (int i = 0; i < LENGTH(remedies); i++)
        if (strstr(call->name, remedies[i].part)) return remedies[i].advice;
    return call->flops > 0 ? "Join many small products into one large one." : NULL;
}

static bool is_slow(const struct profile *profile, const struct profile_row *row) {
    double factor = row->call.flops > 0 ? SLOW_FACTOR : SLOW_FACTOR_UNCOUNTED;
    return remedy_for(&row->call) && row->ms > factor * profile_least_ms(profile, row);
}

static struct finding about(const char *code, bool is_problem, const struct profile_row *row) {
    struct finding finding = {code, is_problem};
    memcpy(finding.operator_name, row->call.name, sizeof finding.operator_name);
    return finding;
}

static void report_slow(const struct profile *profile, const struct profile_row *row, double share,
                        struct findings *findings) {
    const struct operator_call *call = &row->call;
    char advice[sizeof findings->list->advice];
    char rate[96] = "";
    bool needs_dense =
        call->strided && call->kernel == KERNEL_LIBTORCH && strcmp(call->name, "contiguous") != 0;
    snprintf(advice, sizeof advice, "%s%s%s", call->doubles ? DOUBLES_ADVICE " " : "",
             needs_dense ? DENSE_ADVICE " " : "", remedy_for(call));
    if (call->flops > 0)
        snprintf(rate, sizeof rate, ", at %.3g GFLOP/s against a peak of %.0f", profile_gflops(row),
                 profile->peak_gflops);
    findings_add(findings, about("slow_operator", true, row), advice,
                 "%s is abnormally slow, and takes %.0f%% of the time. On %s it takes %.3g ms%s: "
                 "%.0f times what its size calls for.",
                 call->name, 100 * share, call->inputs, row->ms, rate,
                 row->ms / profile_least_ms(profile, row));
}

static void report_rerouted(const struct profile_row *row, struct findings *findings) {
    const struct operator_call *call = &row->call;
    bool as_product = call->kernel == KERNEL_MATRIX_PRODUCT;
    const char *deed = !as_product     ? "makes its permuted input dense first"
                       : call->strided ? "makes its permuted input dense, and runs it as a matrix "
                                         "product"
                                       : "gives it dense input, and runs it as a matrix product";
    findings_add(findings, about("rerouted_operator", false, row),
                 as_product ? "In your own Python, call .contiguous() on its input. If its stride "
                              "equals its kernel, a Linear layer and a reshape do the same work."
                            : "In your own Python, call .contiguous() on its input.",
                 "%s on %s is of a kind that PyTorch can run very slowly, so saccade %s.",
                 call->name, call->inputs, deed);
}

/* Judges together all the rows that have the name of `first`, the slowest of them. */
static void judge_name(const struct profile *profile, const struct profile_row *first,
                       bool team_disturbed, struct findings *findings) {
    const struct profile_row *slowest = NULL;
    const struct profile_row *rerouted = NULL;
    struct profile_row all = {0};
    double slow_ms = 0;
    for (const struct profile_row *row = first; row < profile->rows + profile->row_count; row++) {
        if (strcmp(row->call.name, first->call.name) != 0) continue;
        all.ms += row->ms;
        all.call.flops += row->call.flops;
        if (!rerouted &&
            (row->call.kernel == KERNEL_MATRIX_PRODUCT || row->call.kernel == KERNEL_DENSE_INPUT))
            rerouted = row;
        if (!is_slow(profile, row)) continue;
        slow_ms += row->ms;
        if (!slowest) slowest = row;
    }
    double share = share_of(all.ms, profile->operators_ms);
    double slow_share = share_of(slow_ms, profile->operators_ms);
    char rate[96] = "";
    if (all.call.flops > 0)
        snprintf(rate, sizeof rate, ", at %.0f GFLOP/s against a peak of %.0f",
                 profile_gflops(&all), profile->peak_gflops);
    if (slowest && slow_share >= SLOW_SHARE && slow_ms >= LEAST_SLOW_MS && !team_disturbed)
        report_slow(profile, slowest, slow_share, findings);
    else if (share > DOMINANT_SHARE)
        findings_add(findings, about("dominant_operator", false, first),
                     first->call.doubles ? DOUBLES_ADVICE : "",
                     "%s takes %.0f%% of the operators' time%s.", first->call.name, 100 * share,
                     rate);
    if (rerouted) report_rerouted(rerouted, findings);
}

/* No one of its operators is slow, so nothing else would name it. */
static void judge_loops(const struct profile *profile, struct findings *findings) {
    const struct profile_row *slowest = NULL;
    struct profile_row all = {0};
    for (const struct profile_row *row = profile->rows; row < profile->rows + profile->row_count;
         row++) {
        if (row->calls < LOOP_CALLS || row->ms > row->calls * TINY_CALL_MS) continue;
        if (!slowest) slowest = row;
        all.calls += row->calls;
        all.ms += row->ms;
    }
    double share = share_of(all.ms, profile->operators_ms);
    if (!slowest || share < SLOW_SHARE || all.ms < LEAST_SLOW_MS) return;
    findings_add(findings, about("tiny_operators", true, slowest),
                 "Replace the loop over elements or rows with operations on whole tensors.",
                 "%d calls of %s and others do almost no work each, and take %.0f%% of the time.",
                 all.calls, slowest->call.name, 100 * share);
}

void report_diagnose_operators(const struct profile *profile, bool team_disturbed,
                               struct findings *findings) {
    for (const struct profile_row *row = profile->rows; row < profile->rows + profile->row_count;
         row++) {
        const struct profile_row *first = profile->rows;
        while (strcmp(first->call.name, row->call.name) != 0) first++;
        if (first == row) judge_name(profile, row, team_disturbed, findings);
    }
    judge_loops(profile, findings);
    if (team_disturbed)
        findings_add(findings, (struct finding){"disturbed_timing"},
                     "Run doctor again with --threads 1, or when the machine is quiet.",
                     "Threads were kept waiting, so these times are too long and no operator is "
                     "judged by them.");
    if (profile->on_gpu)
        findings_add(findings, (struct finding){"gpu_timing"}, "",
                     "To time each operator, the GPU was waited for after it and CUDA graphs were "
                     "not used. So the rows include launches, and may add up to more than an item "
                     "takes.");
}
