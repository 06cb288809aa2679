/* Descriptors between the cells of a map. */
#include "model/heads/keypoints/parts.h"
#include "model/match/unit_length.h"

#include <math.h>
#include <string.h>

static double cell_coordinate(double pixel, int cells, double stride, int64_t sampling) {
    if (sampling == SAMPLING_MAGIC_LEAP)
        return (pixel - (stride / 2 - 0.5)) * (cells - 1) / (stride * cells - stride / 2 - 0.5);
    /* Pixels that a stride has dropped may lie a whole cell beyond the last. */
    return fmin((pixel + 0.5) / stride - 0.5, cells - 0.5);
}

/* The cells around a point that lie inside the grid, and their bilinear weights. */
struct corners {
    int count;
    size_t cells[4];
    float weights[4];
};

static struct corners corners_of(const struct grid *grid, struct position at, int64_t sampling) {
    double x = cell_coordinate(at.x, grid->columns, grid->stride_x, sampling);
    double y = cell_coordinate(at.y, grid->rows, grid->stride_y, sampling);
    struct corners corners = {0};
    for (int corner = 0; corner < 4; corner++) {
        double column = floor(x) + (corner & 1), row = floor(y) + (corner >> 1);
        double weight = (1 - fabs(x - column)) * (1 - fabs(y - row));
        if (!(weight > 0) || column < 0 || column >= grid->columns || row < 0 || row >= grid->rows)
            continue;
        corners.cells[corners.count] = (size_t)row * grid->columns + (size_t)column;
        corners.weights[corners.count++] = (float)weight;
    }
    return corners;
}

enum status ask_for_descriptors(const struct head_call *call, const struct grid *grid,
                                const struct position positions[], size_t count,
                                struct error *error) {
    struct tensor mask = {DT_UINT8, 2, .shape = {grid->rows, grid->columns}};
    TRY(tensor_allocate(&mask, call->allocator, error));
    uint8_t *wanted = memset(mask.data, 0, tensor_bytes(&mask));
    for (size_t i = 0; i < count; i++) {
        struct corners corners = corners_of(grid, positions[i], call->options->keypoints.sampling);
        for (int corner = 0; corner < corners.count; corner++) wanted[corners.cells[corner]] = 1;
    }
    enum status status = call->ask(call, grid->values, wanted, error);
    tensor_free(&mask);
    return status;
}

void sample_descriptor(const struct grid *grid, struct position at, int64_t sampling,
                       float *restrict descriptor) {
    struct corners corners = corners_of(grid, at, sampling);
    int depth = grid->depth;
    memset(descriptor, 0, depth * sizeof *descriptor);
    for (int corner = 0; corner < corners.count; corner++) {
        const float *cell = grid->values + corners.cells[corner] * depth;
        float weight = corners.weights[corner] / vector_length(cell, depth);
        for (int i = 0; i < depth; i++) descriptor[i] += weight * cell[i];
    }
    vector_normalize(descriptor, depth, descriptor);
}
