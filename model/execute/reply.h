/* A job's result to its reply. For whichever thread has the job. */
#ifndef SACCADE_MODEL_EXECUTE_REPLY_H
#define SACCADE_MODEL_EXECUTE_REPLY_H

#include "model/job.h"

/* Whether writing it costs little more than copying the result, or than waking another thread. */
bool reply_is_quick(const struct job *job);

/* Sets the reply or the error. Unless the job keeps the result's outputs, a binary reply takes over
 * the large ones, and the others are freed. A second call does nothing. */
void reply_write(struct job *job, struct allocator *allocator);

/* For outputs that are only borrowed: writes the reply straight from them if that is quick, and
 * otherwise copies them. Fails only for lack of memory, and reply_undo is then due. */
enum status reply_detach(struct job *job, struct allocator *allocator, struct error *error);

/* Frees the result's outputs and the reply, so that the job can run again. */
void reply_undo(struct job *job);

#endif
