#include "model/failure.h"

#include <string.h>

static void explain_rejection(struct job *job, const char *cause) {
    const struct tensor *input = &job->input.tensor;
    char shape[TENSOR_TEXT_BYTES];
    if (!job->input.is_image) {
        error_set(&job->error, ST_MODEL_REJECTED_INPUT,
                  "the model refused the array, %s (%s); send one item, with no batch axis",
                  tensor_describe(input, shape), cause);
        return;
    }
    /* Only the model knows its least size, and these are the words in which PyTorch says so. */
    bool small = strstr(cause, "too small") || strstr(cause, "can't be greater than");
    error_set(&job->error, small ? ST_IMAGE_TOO_SMALL : ST_MODEL_REJECTED_INPUT,
              "the model refused the %dx%d %s image (%s); send %s", (int)input->shape[1],
              (int)input->shape[0], input->shape[2] == 1 ? "gray" : "RGB", cause,
              small ? "a larger one" : "the size and type that it takes");
}

void failure_explain(struct job *job, const struct error *cause) {
    job->error = *cause;
    switch (cause->status) {
    case ST_MODEL_REJECTED_INPUT: explain_rejection(job, cause->message); break;
    case ST_BAD_MODEL: error_prefix(&job->error, "the model cannot be served: "); break;
    case ST_DEVICE_FULL:
        error_set(&job->error, cause->status,
                  "%s for this item, even alone; scale it down with max_side, or retry when other "
                  "programs have left the GPU",
                  cause->message);
        break;
    case ST_DEVICE_LOST:
        error_set(&job->error, cause->status,
                  "%s while this item was on it; the server is stopping, to be restarted",
                  cause->message);
        break;
    default: break;
    }
}
