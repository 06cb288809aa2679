#include "model/draw/shapes.h"

#include "proto/image/run_lengths.h"

#include <math.h>

enum { CORNERS = 4, COCO_KEYPOINTS = 17, MAX_DRAWN_KEYPOINTS = 1024 };
#define VISIBLE_SCORE 0.5F

int64_t draw_run_lengths(const struct tensor *canvas, struct slice text, struct ink ink) {
    int64_t height = image_height(canvas), pixels = 0;
    struct run_reader reader = {text};
    for (struct pixel_run run; run_reader_next(&reader, &run); pixels += run.end - run.start)
        for (int64_t x = run.start / height; x * height < run.end; x++)
            canvas_fill(canvas,
                        (struct rectangle){x, run.start - x * height, x + 1, run.end - x * height},
                        ink);
    return pixels;
}

struct point draw_oriented_box(const struct tensor *canvas, const float box[5], struct ink ink) {
    double cosine = cos((double)box[4]), sine = sin((double)box[4]);
    struct point corners[CORNERS];
    int highest = 0;
    for (int i = 0; i < CORNERS; i++) {
        double along = box[2] * (i == 1 || i == 2 ? 0.5 : -0.5),
               across = box[3] * (i < 2 ? -0.5 : 0.5);
        corners[i] = (struct point){box[0] + along * cosine - across * sine,
                                    box[1] + along * sine + across * cosine};
        if (corners[i].y < corners[highest].y) highest = i;
    }
    for (int i = 0; i < CORNERS; i++)
        canvas_line(canvas, corners[i], corners[(i + 1) % CORNERS], canvas_unit(canvas), ink);
    return corners[highest];
}

void draw_pose(const struct tensor *canvas, const struct tensor *keypoints, const float *scores,
               struct ink ink) {
    /* COCO's order is the nose, and then left and right of eyes, ears, shoulders, elbows, wrists,
     * hips, knees and ankles. */
    static const int limbs[][2] = {{0, 1},   {0, 2},   {1, 3},   {2, 4},  {5, 6},  {5, 7},
                                   {6, 8},   {7, 9},   {8, 10},  {5, 11}, {6, 12}, {11, 12},
                                   {11, 13}, {12, 14}, {13, 15}, {14, 16}};
    const float(*points)[2] = keypoints->data;
    int64_t count = keypoints->shape[0], unit = canvas_unit(canvas);
    for (int i = 0; count == COCO_KEYPOINTS && i < LENGTH(limbs); i++) {
        int from = limbs[i][0], to = limbs[i][1];
        if (!scores || (scores[from] > VISIBLE_SCORE && scores[to] > VISIBLE_SCORE))
            canvas_line(canvas, (struct point){points[from][0], points[from][1]},
                        (struct point){points[to][0], points[to][1]}, unit, ink);
    }
    for (int64_t i = 0; i < count && i < MAX_DRAWN_KEYPOINTS; i++) {
        if (scores && !(scores[i] > VISIBLE_SCORE)) continue;
        int64_t x = (int64_t)fmin(fmax(points[i][0], 0), image_width(canvas) - 1);
        int64_t y = (int64_t)fmin(fmax(points[i][1], 0), image_height(canvas) - 1);
        canvas_dot(canvas, x, y, unit + 2, INK_BLACK);
        canvas_dot(canvas, x, y, unit + 1, ink);
    }
}
