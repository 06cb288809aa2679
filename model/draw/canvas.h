/* Shapes and text on a canvas: an RGB image of uint8. What falls outside is clipped. Any thread. */
#ifndef SACCADE_MODEL_DRAW_CANVAS_H
#define SACCADE_MODEL_DRAW_CANVAS_H

#include "proto/image/image.h"

struct ink {
    uint8_t rgb[3];
    uint8_t opacity; /* 255 covers what is below */
};

#define INK_BLACK ((struct ink){{0, 0, 0}, 255})
#define INK_WHITE ((struct ink){{255, 255, 255}, 255})

/* The right column and the bottom row are not part of it. */
struct rectangle {
    int64_t left, top, right, bottom;
};

/* A pixel's centre is at halves. */
struct point {
    double x, y;
};

/* The width of a line, and of a dot of the font, that suits the canvas's size. */
int64_t canvas_unit(const struct tensor *canvas);

void canvas_fill(const struct tensor *canvas, struct rectangle area, struct ink ink);
/* A line of one unit, just inside the area. */
void canvas_outline(const struct tensor *canvas, struct rectangle area, struct ink ink);
/* `unit` pixels wide. */
void canvas_line(const struct tensor *canvas, struct point from, struct point to, int64_t unit,
                 struct ink ink);
/* The radius is at least 1. */
void canvas_dot(const struct tensor *canvas, int64_t x, int64_t y, int64_t radius, struct ink ink);

/* What one line of UTF-8 covers from this corner, with its margins. */
struct rectangle canvas_text_area(const struct tensor *canvas, int64_t left, int64_t top,
                                  const char *text);
void canvas_text(const struct tensor *canvas, int64_t left, int64_t top, const char *text,
                 struct ink ink, struct ink ground);

#endif
