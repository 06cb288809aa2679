#include "model/execute/reply.h"

#include "model/draw/render.h"
#include "runtime/cpu/narrow.h"
#include "runtime/os/clock.h"

#include <string.h>

enum { QUICK_JSON_BYTES = 40 << 10 }; /* some 2,500 floats, or 50 microseconds */

bool reply_is_quick(const struct job *job) {
    if (job->is_encoded || job->keeps_outputs) return true;
    if (job->options.format == RESULT_JSON)
        return result_likely_json_bytes(&job->result) <= QUICK_JSON_BYTES;
    return job->options.format != RESULT_PNG;
}

/* Past 1,024, float16 has no fractions. By name, since a model with no head may give these too. */
static bool is_coordinates(const struct named_tensor *output) {
    static const char *const names[] = {"keypoints", "keypoints0", "keypoints1", "boxes",
                                        "oriented_boxes"};
    for (int i = 0; i < LENGTH(names); i++)
        if (strcmp(output->name, names[i]) == 0) return true;
    return false;
}

static enum status narrow_output(struct named_tensor *output, struct allocator *allocator,
                                 struct error *error) {
    struct tensor wide = output->tensor, halves = wide;
    if ((wide.dtype != DT_FLOAT32 && wide.dtype != DT_FLOAT64) || is_coordinates(output))
        return ST_OK;
    halves.dtype = DT_FLOAT16;
    TRY(tensor_allocate(&halves, allocator, error));
    size_t count = tensor_count(&wide);
    bool fits = wide.dtype == DT_FLOAT32 ? narrow_floats(wide.data, count, halves.data)
                                         : narrow_doubles(wide.data, count, halves.data);
    tensor_free(&wide);
    output->tensor = halves;
    if (fits) return ST_OK;
    return FAIL(error, ST_FLOAT16_OVERFLOW,
                "the output %s has a value too large for float16, whose largest is 65504; use "
                "dtype=float32, or leave it out of outputs",
                output->name);
}

static enum status encode(struct job *job, struct allocator *allocator) {
    if (*job->options.outputs) TRY(result_select(&job->result, job->options.outputs, &job->error));
    if (job->keeps_outputs) return ST_OK;
    if (job->options.format == RESULT_PNG) return render_reply(job);
    for (int i = 0; job->options.dtype == REPLY_FLOAT16 && i < job->result.output_count; i++)
        TRY(narrow_output(&job->result.outputs[i], allocator, &job->error));
    return result_encode(&job->result, (enum result_format)job->options.format, &job->reply,
                         &job->error);
}

void reply_write(struct job *job, struct allocator *allocator) {
    if (job->is_encoded) return;
    uint64_t start_ns = clock_now_ns();
    job->reply.last.allocator = allocator;
    if (!job_is_over(job)) encode(job, allocator);
    if (!job->keeps_outputs) result_free_outputs(&job->result);
    job->stage_ns[STAGE_ENCODE] = clock_now_ns() - start_ns;
    job->is_encoded = true;
}

enum status reply_detach(struct job *job, struct allocator *allocator, struct error *error) {
    bool wants_reply = job->done && !job->keeps_outputs; /* a trial's job has no submitter */
    if (wants_reply && reply_is_quick(job)) {
        reply_write(job, allocator);
        return job->error.status == ST_OUT_OF_MEMORY ? FAIL_MEMORY(error) : ST_OK;
    }
    for (int i = 0; i < job->result.output_count; i++) {
        struct tensor *own = &job->result.outputs[i].tensor;
        struct tensor borrowed = *own;
        TRY(tensor_copy(own, &borrowed, allocator, error));
    }
    return ST_OK;
}

void reply_undo(struct job *job) {
    result_free_outputs(&job->result);
    parts_free(&job->reply);
    if (job->is_encoded) job->error.status = ST_OK;
    job->stage_ns[STAGE_ENCODE] = 0;
    job->is_encoded = false;
}
