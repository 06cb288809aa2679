#include "model/load/precision.h"

#include "model/load/dummy.h"
#include "runtime/os/clock.h"

#include <math.h>

enum { MIN_TIMED_ROUNDS = 2, MAX_TIMED_ROUNDS = 5 };
#define TIMING_BUDGET_NS (2 * NS_PER_S)

static const struct method plain = {.plain = true, .raw = true};
static const struct method in_float32 = {.raw = true}; /* with the kernels, if they have passed */
static const struct method in_bfloat16 = {.raw = true, .bfloat16 = true};

static enum status check_possible(const struct tuning *tuning, struct model *model,
                                  struct error *why) {
    if (tuning->precision != PRECISION_BFLOAT16)
        return FAIL(why, ST_BAD_SETTING, "%s is only for GPUs", precision_name(tuning->precision));
    if (tuning->bfloat16 == BFLOAT16_ABSENT)
        return FAIL(why, ST_BAD_SETTING,
                    "this processor has no bfloat16 instructions (AVX512-BF16, AMX or Arm's BF16)");
    if (model->facts.format == FORMAT_AOTINDUCTOR)
        return FAIL(why, ST_BAD_MODEL, "a package keeps the precision that it was compiled for");
    /* Or the first request would get another answer than if it came second. */
    if (!model->has_example)
        return FAIL(why, ST_BAD_MODEL,
                    "it has no example to try bfloat16 on; give \"inputs\" a \"shape\" in its "
                    "manifest");
    if (tuning->kernels_chosen && atomic_load(&model->verified.swapped))
        return FAIL(why, ST_BAD_SETTING, "--kernels names the %s kernels, which are float32",
                    tier_name(tuning->tier));
    return ST_OK;
}

static enum status compare(const struct executor *executor, const struct dummy_jobs dummies[2],
                           struct error *difference, struct error *why) {
    TRY(dummy_run(&dummies[0], executor, plain, 1, why));
    if (dummy_run(&dummies[1], executor, in_bfloat16, 1, why) == ST_OK) {
        if (!isinf(dummy_difference(&dummies[0], &dummies[1], difference))) return ST_OK;
        *why = *difference;
    }
    error_prefix(why, "in bfloat16 ");
    return ST_BAD_MODEL;
}

/* Winograd's kernels make a quarter of the multiplications, so they may beat bfloat16. */
static enum status check_faster(const struct executor *executor, struct dummy_jobs *dummy,
                                struct error *why) {
    double float32_ms = INFINITY;
    double bfloat16_ms = INFINITY;
    for (int round = 1; round <= MAX_TIMED_ROUNDS; round++) {
        TRY(dummy_time(dummy, executor, in_float32, 1, &float32_ms, why));
        TRY(dummy_time(dummy, executor, in_bfloat16, 1, &bfloat16_ms, why));
        if (round >= MIN_TIMED_ROUNDS && dummy->timed_ns > TIMING_BUDGET_NS) break;
    }
    if (bfloat16_ms < float32_ms) return ST_OK;
    return FAIL(why, ST_BAD_MODEL,
                "bfloat16 takes %.3g ms against %.3g ms; --kernels off keeps it without timing",
                bfloat16_ms, float32_ms);
}

static enum status try_bfloat16(const struct executor *executor, const struct tuning *tuning,
                                struct model *model, const struct model_input *example,
                                struct error *difference, struct error *why) {
    TRY(check_possible(tuning, model, why));
    struct dummy_jobs dummies[2] = {0};
    enum status status = ST_OK;
    for (int i = 0; status == ST_OK && i < 2; i++)
        status = dummy_init(&dummies[i], model, example, 0, 1, executor->allocator, why);
    if (status == ST_OK) status = compare(executor, dummies, difference, why);
    dummy_dispose(&dummies[1]);
    if (status == ST_OK && tuning->kernels) status = check_faster(executor, &dummies[0], why);
    dummy_dispose(&dummies[0]);
    return status;
}

void precision_choose(const struct executor *executor, const struct tuning *tuning,
                      struct model *model, const struct model_input *example) {
    if (executor->device->is_gpu || tuning->precision == PRECISION_FLOAT32) return;
    struct error difference;
    struct error why;
    if (try_bfloat16(executor, tuning, model, example, &difference, &why) != ST_OK) {
        model_note(model, "stays in float32 on the CPU, since %s", why.message);
        return;
    }
    executor_drop_tuning(executor, model);
    atomic_store(&model->verified.swapped, 0);
    atomic_store(&model->verified.cpu_bfloat16, true);
    model_note(model, "in %sbfloat16 on the CPU, against float32, %s",
               tuning->bfloat16 == BFLOAT16_EMULATED ? "emulated " : "", difference.message);
}
