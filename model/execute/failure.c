#include "model/execute/failure.h"

#include <string.h>

/* A shape that is not checked still shows what the model was made for. */
static void describe_remedy(const struct job *job, bool small, struct buffer *out) {
    const struct engine_inputs *inputs = &job->input.tensors;
    const struct engine_input *first = inputs->items;
    if (first->spec->is_bound && !small) {
        buffer_append_text(out, "check the values and lengths, and the dims in its config.pbtxt");
        return;
    }
    int rank = first->spec->layer_rank - 1; /* of an item for its first convolution */
    if (rank > 1 && first->spec->rank == UNKNOWN_RANK && first->tensor.rank == rank - 1) {
        buffer_printf(out, "send an array of %d axes, with the channels first", rank);
        return;
    }
    if (inputs->numbers.given && !small) buffer_append_text(out, "check its arguments, and ");
    buffer_append_text(out, small              ? "send a larger one"
                            : first->is_image  ? "send the size and type that it takes"
                            : job->given_count ? "check each item's shape and type"
                                               : "send one item, with no batch axis");
    if (small || inputs->count > 1 || first->spec->rank == UNKNOWN_RANK) return;
    buffer_append_text(out, ": it was made for ");
    port_describe_shape(port_of(first), out);
}

static void explain_rejection(struct job *job, const struct error *cause) {
    const struct engine_inputs *inputs = &job->input.tensors;
    /* Only the model knows its least size, and these are the words in which PyTorch says so. */
    bool small = inputs->items->is_image && (strstr(cause->message, "too small") ||
                                             strstr(cause->message, "can't be greater than"));
    struct buffer text = {0};
    inputs_describe(inputs, &text);
    buffer_printf(&text, " (%s); ", cause->message);
    describe_remedy(job, small, &text);
    error_set(&job->error, small ? ST_IMAGE_TOO_SMALL : cause->status, "the model refused %s",
              buffer_text(&text));
    buffer_free(&text);
}

void failure_explain(struct job *job, const struct error *cause) {
    job->error = *cause;
    switch (cause->status) {
    case ST_WRONG_SIZE:
    case ST_MODEL_REJECTED_INPUT: explain_rejection(job, cause); break;
    case ST_BAD_MODEL: error_prefix(&job->error, "the model cannot be served: "); break;
    case ST_DEVICE_FULL:
        error_set(&job->error, cause->status,
                  "%s for this item, even alone; %sretry when other programs have left the GPU",
                  cause->message,
                  job->model->manifest.fit.resize == RESIZE_NONE
                      ? "send a smaller one, scale an image down with max_side, or "
                      : "");
        break;
    case ST_DEVICE_LOST:
        error_set(&job->error, cause->status,
                  "%s while this item was on it; the server is stopping, to be restarted",
                  cause->message);
        break;
    default: break;
    }
}
