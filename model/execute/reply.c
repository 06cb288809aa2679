#include "model/execute/reply.h"

#include "model/draw/render.h"
#include "runtime/os/clock.h"

enum { QUICK_JSON_BYTES = 40 << 10 }; /* some 2,500 floats, or 50 microseconds */

bool reply_is_quick(const struct job *job) {
    if (job->is_encoded || job->keeps_outputs) return true;
    if (job->options.format == RESULT_JSON)
        return result_likely_json_bytes(&job->result) <= QUICK_JSON_BYTES;
    return job->options.format != RESULT_PNG;
}

static enum status encode(struct job *job) {
    if (*job->options.outputs) TRY(result_select(&job->result, job->options.outputs, &job->error));
    if (job->keeps_outputs) return ST_OK;
    if (job->options.format == RESULT_PNG) return render_reply(job);
    return result_encode(&job->result, (enum result_format)job->options.format, &job->reply,
                         &job->error);
}

void reply_write(struct job *job, struct allocator *allocator) {
    if (job->is_encoded) return;
    uint64_t start_ns = clock_now_ns();
    job->reply.allocator = allocator;
    if (!job_is_over(job)) encode(job);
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
    buffer_free(&job->reply);
    if (job->is_encoded) job->error.status = ST_OK;
    job->stage_ns[STAGE_ENCODE] = 0;
    job->is_encoded = false;
}
