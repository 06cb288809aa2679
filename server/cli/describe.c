#include "server/cli/describe.h"

#include <string.h>

void describe_name(const char *name, const char *version, struct buffer *out) {
    buffer_append_text(out, name);
    if (strcmp(version, "1") != 0) buffer_printf(out, ", version %s", version);
}

static void describe_gpu(struct model *model, const struct tuning *tuning, struct buffer *out) {
    int swapped = atomic_load(&model->verified.swapped);
    buffer_printf(out, "GPU in %s with %d CUDA graph%s", precision_name(tuning->precision),
                  model->placed.cuda_graphs, model->placed.cuda_graphs == 1 ? "" : "s");
    if (swapped)
        buffer_printf(out, ", CUDA kernels on %d layer%s", swapped, swapped == 1 ? "" : "s");
    if (model->placed.decodes_jpeg) buffer_append_text(out, ", hardware JPEG");
}

void describe_engine(struct model *model, const struct tuning *tuning, struct buffer *out) {
    int swapped = atomic_load(&model->verified.swapped);
    if (model->facts.format == FORMAT_AOTINDUCTOR)
        buffer_printf(out, "its own compiled kernels on the %s",
                      model_is_on_gpu(model) ? "GPU" : "CPU");
    else if (model_is_on_gpu(model))
        describe_gpu(model, tuning, out);
    else if (atomic_load(&model->verified.cpu_bfloat16))
        buffer_printf(out, "libtorch's kernels in %sbfloat16",
                      tuning->bfloat16 == BFLOAT16_EMULATED ? "emulated " : "");
    else if (swapped)
        buffer_printf(out, "%s kernels on %d layer%s", tier_name(tuning->tier), swapped,
                      swapped == 1 ? "" : "s");
    else
        buffer_append_text(out, "libtorch's kernels");
}
