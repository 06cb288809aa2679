/* torchvision's detectors take a list of images, so their exports take one with no batch axis. */
#ifndef SACCADE_RUNTIME_GRAPH_LONE_IMAGE_H
#define SACCADE_RUNTIME_GRAPH_LONE_IMAGE_H

#include "runtime/graph/program.h"

/* Makes such a program take a batch of one. Its graph is as it was read, and not yet bound. */
void program_batch_lone_image(struct program *program);

#endif
