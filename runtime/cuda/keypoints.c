#include "runtime/cuda/keypoints.h"

#include "runtime/cpu/counting.h"
#include "runtime/cuda/launch.h"

enum { ROUNDS = 3 };

#define BY_RADIUS(file, name, radius) [radius] = KERNEL_##name,
static const enum kernel tile_kernels[] = {SUPPRESS_KERNELS(BY_RADIUS)};

static bool suppresses_in_tiles(int radius) {
    return radius >= 1 && radius < LENGTH(tile_kernels);
}

static size_t item_pixels(const struct gpu_keypoints *head) {
    return (size_t)head->rows * head->columns * CELL_SIDE * CELL_SIDE;
}

/* The scratch memory's maps, as the bytes for each pixel that come before them. If every pixel
 * ties, each has a key. The last three are only for suppression without tiles. */
enum scratch_map {
    KEYS = 0,
    SCORES = KEYS + sizeof(uint64_t),
    PEAKS = SCORES + sizeof(float), /* a byte for each round but the last */
    PEAK_IN_ROW = PEAKS + ROUNDS - 1,
    REST = PEAK_IN_ROW + 1,
    BEST_IN_ROW = REST + sizeof(float),
    SCRATCH_END = BEST_IN_ROW + sizeof(float),
};

static void *scratch_at(const struct gpu_keypoints *head, int map) {
    return (char *)head->scratch + head->items * item_pixels(head) * map;
}

size_t keypoints_scratch_bytes(const struct gpu_keypoints *head) {
    return head->items * item_pixels(head) *
           (suppresses_in_tiles(head->radius) ? PEAK_IN_ROW : SCRATCH_END);
}

static enum status suppress_by_axes(void *stream, const struct gpu_keypoints *head,
                                    struct suppress_arguments *round, struct error *error) {
    struct grid grid = launch_grid(item_pixels(head), head->items);
    round->peak_in_row = scratch_at(head, PEAK_IN_ROW);
    round->rest = scratch_at(head, round->before ? REST : SCORES);
    round->best_in_row = scratch_at(head, BEST_IN_ROW);
    if (round->before) {
        TRY(launch(stream, KERNEL_spread_along_rows, grid, round, error));
        TRY(launch(stream, KERNEL_blank_near_peaks, grid, round, error));
    }
    TRY(launch(stream, KERNEL_maximize_along_rows, grid, round, error));
    return launch(stream, KERNEL_mark_peaks, grid, round, error);
}

static enum status suppress_once(void *stream, const struct gpu_keypoints *head, int number,
                                 struct error *error) {
    struct suppress_arguments round = {
        .scores = scratch_at(head, SCORES),
        .before = number ? scratch_at(head, PEAKS + number - 1) : NULL,
        .after = number + 1 < ROUNDS ? scratch_at(head, PEAKS + number) : NULL,
        .keys = scratch_at(head, KEYS),
        .found = head->found,
        .height = head->rows * CELL_SIDE,
        .width = head->columns * CELL_SIDE,
        .radius = head->radius,
        .border = head->border,
        .threshold = head->threshold};
    if (!suppresses_in_tiles(head->radius)) return suppress_by_axes(stream, head, &round, error);
    size_t tiles = divide_up(round.height, SUPPRESS_TILE) * divide_up(round.width, SUPPRESS_TILE);
    return launch(stream, tile_kernels[head->radius],
                  (struct grid){tiles, 1, head->items, BLOCK_THREADS}, &round, error);
}

enum status keypoints_find(void *stream, const struct gpu_keypoints *head, struct error *error) {
    if (item_pixels(head) > LAUNCH_MAX_INDEX) return FAIL_TOO_LARGE(error);
    struct keypoints_arguments arguments = {.rows = head->rows,
                                            .columns = head->columns,
                                            .logits = head->logits,
                                            .pixel_scores = scratch_at(head, SCORES),
                                            .found = head->found};
    struct grid grid = launch_grid((size_t)head->rows * head->columns * WARP, head->items);
    TRY(launch(stream, KERNEL_score_pixels, grid, &arguments, error));
    for (int round = 0; round < ROUNDS; round++) TRY(suppress_once(stream, head, round, error));
    return ST_OK;
}

enum status keypoints_describe(void *stream, const struct gpu_keypoints *head,
                               struct error *error) {
    if (head->count > LAUNCH_MAX_INDEX) return FAIL_TOO_LARGE(error);
    struct keypoints_arguments arguments = {.rows = head->rows,
                                            .columns = head->columns,
                                            .found = head->found,
                                            .keys = scratch_at(head, KEYS),
                                            .count = head->count,
                                            .points = head->points,
                                            .scores = head->scores,
                                            .map = head->map,
                                            .depth = head->depth,
                                            .magic_leap = head->magic_leap,
                                            .halves = head->halves,
                                            .descriptors = head->descriptors};
    struct grid grid = {divide_up(head->count, CHOOSE_THREADS), 1, head->items, CHOOSE_THREADS};
    TRY(launch(stream, KERNEL_choose_peaks, grid, &arguments, error));
    return launch(stream, KERNEL_sample_descriptors,
                  launch_grid((size_t)head->count * WARP, head->items), &arguments, error);
}
