#include "model/draw/canvas.h"

#include "model/draw/font.h"

#include <math.h>

/* In units. */
enum { UNITS_ACROSS = 320, ADVANCE = FONT_WIDTH + 1, MARGIN = 2 };

int64_t canvas_unit(const struct tensor *canvas) {
    double side = sqrt((double)image_width(canvas) * image_height(canvas));
    return (int64_t)fmax(1, round(side / UNITS_ACROSS));
}

static int64_t clamp(int64_t value, int64_t limit) {
    return value < 0 ? 0 : value > limit ? limit : value;
}

void canvas_fill(const struct tensor *canvas, struct rectangle area, struct ink ink) {
    int64_t width = image_width(canvas);
    int64_t left = clamp(area.left, width);
    int64_t right = clamp(area.right, width);
    int64_t bottom = clamp(area.bottom, image_height(canvas));
    for (int64_t y = clamp(area.top, bottom); y < bottom; y++) {
        uint8_t *pixel = (uint8_t *)canvas->data + 3 * (y * width + left);
        for (int64_t x = left; x < right; x++, pixel += 3)
            for (int i = 0; i < 3; i++)
                pixel[i] = (ink.rgb[i] * ink.opacity + pixel[i] * (255 - ink.opacity) + 127) / 255;
    }
}

void canvas_outline(const struct tensor *canvas, struct rectangle area, struct ink ink) {
    int64_t unit = canvas_unit(canvas);
    const struct rectangle sides[] = {{area.left, area.top, area.right, area.top + unit},
                                      {area.left, area.bottom - unit, area.right, area.bottom},
                                      {area.left, area.top, area.left + unit, area.bottom},
                                      {area.right - unit, area.top, area.right, area.bottom}};
    for (int i = 0; i < LENGTH(sides); i++) canvas_fill(canvas, sides[i], ink);
}

void canvas_dot(const struct tensor *canvas, int64_t x, int64_t y, int64_t radius, struct ink ink) {
    for (int64_t down = -radius; down <= radius; down++) {
        int64_t reach = (int64_t)sqrt((double)(radius * radius + radius - 1 - down * down));
        canvas_fill(canvas, (struct rectangle){x - reach, y + down, x + reach + 1, y + down + 1},
                    ink);
    }
}

void canvas_line(const struct tensor *canvas, struct point from, struct point to, int64_t unit,
                 struct ink ink) {
    double width = image_width(canvas), height = image_height(canvas);
    /* One that is far longer than the canvas comes out dotted, and takes no longer. */
    double length = fmin(fmax(fabs(to.x - from.x), fabs(to.y - from.y)), 2 * (width + height));
    int64_t steps = llround(fmax(length, 1));
    for (int64_t i = 0; i <= steps; i++) {
        double x = from.x + (to.x - from.x) * (double)i / (double)steps;
        double y = from.y + (to.y - from.y) * (double)i / (double)steps;
        if (!(x >= 0 && x < width && y >= 0 && y < height)) continue;
        int64_t left = (int64_t)x - unit / 2, top = (int64_t)y - unit / 2;
        canvas_fill(canvas, (struct rectangle){left, top, left + unit, top + unit}, ink);
    }
}

static bool starts_character(char byte) {
    return ((unsigned char)byte & 0xC0) != 0x80;
}

struct rectangle canvas_text_area(const struct tensor *canvas, int64_t left, int64_t top,
                                  const char *text) {
    int64_t unit = canvas_unit(canvas);
    int64_t characters = 0;
    for (; *text; text++) characters += starts_character(*text);
    /* The space after the last letter, and the descenders' rows, count towards the margin. */
    return (struct rectangle){left, top, left + (MARGIN + characters * ADVANCE + MARGIN - 1) * unit,
                              top + (MARGIN + FONT_HEIGHT + MARGIN - 1) * unit};
}

static void draw_glyph(const struct tensor *canvas, int64_t left, int64_t top, int64_t unit,
                       char character, struct ink ink) {
    for (int y = 0; y < FONT_HEIGHT; y++)
        for (int x = 0; x < FONT_WIDTH; x++)
            if (font_has_ink(character, x, y))
                canvas_fill(canvas,
                            (struct rectangle){left + x * unit, top + y * unit,
                                               left + (x + 1) * unit, top + (y + 1) * unit},
                            ink);
}

void canvas_text(const struct tensor *canvas, int64_t left, int64_t top, const char *text,
                 struct ink ink, struct ink ground) {
    int64_t unit = canvas_unit(canvas);
    canvas_fill(canvas, canvas_text_area(canvas, left, top, text), ground);
    for (left += MARGIN * unit; *text; text++) {
        if (!starts_character(*text)) continue;
        draw_glyph(canvas, left, top + MARGIN * unit, unit, *text, ink);
        left += ADVANCE * unit;
    }
}
