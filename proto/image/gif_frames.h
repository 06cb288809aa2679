/* Counts a GIF's frames without decoding them. Any thread. */
#ifndef SACCADE_PROTO_IMAGE_GIF_FRAMES_H
#define SACCADE_PROTO_IMAGE_GIF_FRAMES_H

#include <stddef.h>
#include <stdint.h>

/* Those that have begun before the file's trailer or its end. */
int gif_count_frames(const uint8_t *data, size_t size);

#endif
