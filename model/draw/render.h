/* A finished job's reply as a PNG: the head's result drawn on the picture, or, with no head, the
 * output that is itself an image. Codec threads. */
#ifndef SACCADE_MODEL_DRAW_RENDER_H
#define SACCADE_MODEL_DRAW_RENDER_H

#include "model/job.h"

/* Writes job->reply, whose allocator must be set, and frees job->picture. Fails in
 * job->error. */
enum status render_reply(struct job *job);

#endif
