/* Interpolation is convex, so a class that wins in two neighbouring columns wins between them.
 * Only the pixels where the winner changes are interpolated along the row, and only for the classes
 * that could win there. */
#include "model/heads/segment.h"

#include <math.h>
#include <string.h>

/* Where one pixel of the mask lies along an axis of the source. */
struct tap {
    int cell;     /* -1 if the model did not see the pixel */
    float onward; /* the next cell's share; if 0, there may be no next cell */
};

struct axis {
    int pixels, seen, offset, cells;
    double scale;
};

struct work {
    const struct segmentation *segmentation;
    int channels, rows, columns, width;
    struct tap *across;  /* [width] */
    float *blended;      /* [channels, columns]: the logits at the row's height */
    float *largest;      /* [columns] */
    int32_t *winners;    /* [columns] */
    int32_t *contenders; /* [channels] */
    uint16_t *line;      /* [width]: the row's classes */
};

/* Cells that hold nothing but padding take no part, as if they had been cut off first. */
static struct tap find_tap(const struct axis *axis, int pixel, bool nearest) {
    double seen = (pixel + 0.5) / axis->scale + axis->offset;
    if (seen < 0 || seen >= axis->seen) return (struct tap){-1};
    double position = seen * axis->cells / axis->seen;
    /* A centre on the line between two cells is the second's, however it was rounded. */
    if (nearest) return (struct tap){(int)fmin(position + 1e-9, axis->cells - 1)};
    double end = axis->offset + round(axis->pixels / axis->scale);
    double first = floor(fmax(axis->offset, 0) * axis->cells / axis->seen);
    double last = ceil(fmin(end, axis->seen) * axis->cells / axis->seen) - 1;
    position = fmax(fmin(position - 0.5, last), first);
    return (struct tap){(int)position, (float)(position - floor(position))};
}

static float blend(float from, float to, float onward) {
    return (1 - onward) * from + onward * to;
}

static void blend_rows(float *restrict blended, const float *row, int columns, float onward) {
    if (onward == 0) /* Also since 0 times an infinite neighbour is NaN. */
        memcpy(blended, row, columns * sizeof *row);
    else
        for (int i = 0; i < columns; i++) blended[i] = blend(row[i], row[columns + i], onward);
}

/* Written without a branch, so that it vectorises. */
static void challenge(float *restrict largest, int32_t *restrict winners,
                      const float *restrict logits, int columns, int32_t class_index) {
    for (int i = 0; i < columns; i++) {
        int32_t wins = -(logits[i] > largest[i]);
        winners[i] = (winners[i] & ~wins) | (class_index & wins);
        largest[i] = logits[i] > largest[i] ? logits[i] : largest[i];
    }
}

/* A lone channel is class 1, and must beat the cut. */
static float score_to_beat(const struct work *work) {
    return work->channels == 1 ? work->segmentation->cut : -INFINITY;
}

static int32_t class_of(const struct work *work, int channel) {
    return work->channels == 1 ? 1 : channel;
}

static void find_winners(const struct work *work, struct tap down) {
    const float *logits = work->segmentation->source.data;
    size_t columns = work->columns;
    for (size_t i = 0; i < columns; i++) work->largest[i] = score_to_beat(work);
    memset(work->winners, 0, columns * sizeof *work->winners);
    for (int channel = 0; channel < work->channels; channel++) {
        float *blended = work->blended + channel * columns;
        blend_rows(blended, logits + ((size_t)channel * work->rows + down.cell) * columns,
                   work->columns, down.onward);
        challenge(work->largest, work->winners, blended, work->columns, class_of(work, channel));
    }
}

/* From a column to the next each class is a straight line, so a third class can beat the two
 * winners only if it does so where they cross. A NaN here keeps every class in. */
static int find_contenders(const struct work *work, int column) {
    const float *logits = work->blended + column;
    size_t columns = work->columns;
    const float *left = logits + (work->channels == 1 ? 0 : work->winners[column] * columns);
    const float *right = logits + (work->channels == 1 ? 0 : work->winners[column + 1] * columns);
    float lead = left[0] - right[0];
    float crossing = lead / (lead + (right[1] - left[1]));
    float least = blend(left[0], left[1], crossing);
    int count = 0;
    for (int channel = 0; channel < work->channels; channel++, logits += columns)
        if (logits == right || !(blend(logits[0], logits[1], crossing) < least))
            work->contenders[count++] = channel;
    return count;
}

static int32_t winner_between(const struct work *work, int contenders, struct tap tap) {
    float largest = score_to_beat(work);
    int32_t winner = 0;
    for (int i = 0; i < contenders; i++) {
        const float *pair = work->blended + (size_t)work->contenders[i] * work->columns + tap.cell;
        float logit = blend(pair[0], pair[1], tap.onward);
        if (!(logit > largest)) continue;
        largest = logit;
        winner = class_of(work, work->contenders[i]);
    }
    return winner;
}

static void read_classes(const struct work *work, int row) {
    for (int i = 0; i < work->columns; i++) {
        double value = tensor_value(&work->segmentation->source, (size_t)row * work->columns + i);
        work->winners[i] = value < 0 ? NO_CLASS : (int32_t)value;
    }
}

static void spread_winners(const struct work *work) {
    int contested = -1;
    int contenders = 0;
    for (int x = 0; x < work->width; x++) {
        struct tap tap = work->across[x];
        int32_t winner = tap.cell < 0 ? NO_CLASS : work->winners[tap.cell];
        if (tap.onward != 0 && winner != work->winners[tap.cell + 1]) {
            if (contested != tap.cell) contenders = find_contenders(work, tap.cell);
            contested = tap.cell;
            winner = winner_between(work, contenders, tap);
        }
        work->line[x] = (uint16_t)winner;
    }
}

static void store_line(const uint16_t *line, const struct tensor *row, int64_t *areas) {
    int width = (int)row->shape[0];
    uint8_t *bytes = row->data;
    if (row->dtype == DT_UINT16)
        memcpy(bytes, line, width * sizeof *line);
    else
        for (int x = 0; x < width; x++) bytes[x] = (uint8_t)line[x];
    for (int start = 0, end = 0; start < width; start = end) {
        while (end < width && line[end] == line[start]) end++;
        if (line[start] != NO_CLASS) areas[line[start]] += end - start;
    }
}

static void segment_rows(const struct work *work, const struct tensor *mask, int64_t *areas) {
    const struct image_map *map = &work->segmentation->map;
    bool has_classes = work->segmentation->source.dtype != DT_FLOAT32;
    struct axis across = {map->width, map->seen_width, map->left, work->columns, map->scale_x};
    struct axis down = {map->height, map->seen_height, map->top, work->rows, map->scale_y};
    for (int x = 0; x < map->width; x++) work->across[x] = find_tap(&across, x, has_classes);
    for (int y = 0; y < map->height; y++) {
        struct tap tap = find_tap(&down, y, has_classes);
        if (tap.cell < 0) {
            for (int x = 0; x < map->width; x++) work->line[x] = NO_CLASS;
        } else {
            if (has_classes)
                read_classes(work, tap.cell);
            else
                find_winners(work, tap);
            spread_winners(work);
        }
        struct tensor row = tensor_row(mask, y);
        store_line(work->line, &row, areas);
    }
}

enum status segment(const struct segmentation *segmentation, const struct tensor *mask,
                    int64_t *areas, struct allocator *allocator, struct error *error) {
    const int64_t *shape = segmentation->source.shape;
    struct work work = {segmentation, (int)shape[0], (int)shape[1], (int)shape[2],
                        segmentation->map.width};
    size_t columns = work.columns;
    work.across = allocator->allocate(allocator, work.width * sizeof *work.across);
    work.blended = allocator->allocate(allocator, work.channels * columns * sizeof *work.blended);
    work.largest = allocator->allocate(allocator, columns * sizeof *work.largest);
    work.winners = allocator->allocate(allocator, columns * sizeof *work.winners);
    work.contenders = allocator->allocate(allocator, work.channels * sizeof *work.contenders);
    work.line = allocator->allocate(allocator, work.width * sizeof *work.line);
    void *blocks[] = {work.across,  work.blended,    work.largest,
                      work.winners, work.contenders, work.line};
    bool allocated = true;
    for (int i = 0; i < LENGTH(blocks); i++) allocated &= blocks[i] != NULL;
    if (allocated) segment_rows(&work, mask, areas);
    for (int i = 0; i < LENGTH(blocks); i++) allocator->release(allocator, blocks[i]);
    return allocated ? ST_OK : FAIL_MEMORY(error);
}
