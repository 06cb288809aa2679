/* A bitmap font for printable ASCII. Any thread. */
#ifndef SACCADE_MODEL_DRAW_FONT_H
#define SACCADE_MODEL_DRAW_FONT_H

#include <stdbool.h>

enum { FONT_WIDTH = 5, FONT_HEIGHT = 9 /* the last two rows are for descenders */ };

/* Any other character is an empty box. */
bool font_has_ink(unsigned char character, int x, int y);

#endif
