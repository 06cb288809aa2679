/* The host code on work far too large to run here. No kernel is launched. */
#include "tests/kernels/cuda/checker.h"

#include <limits.h>

enum { HEIGHT = 3000, WIDTH = 4000, BATCH = 64 };

static int64_t tiled_items, gathered_pixels;

static void expect_fits(double index) {
    expect_within("indices, of INT_MAX", index / INT_MAX, 0.51);
}

/* Each is the largest index that the kernel keeps in 32 bits. */
static bool check_indices(enum kernel kernel, struct grid grid, const void *arguments) {
    const struct gather_arguments *gather = arguments;
    const struct tiled_arguments *tiled = arguments;
    expect_fits((double)grid.blocks);
    if (kernel == KERNEL_gather_bf16_split1) {
        expect_fits((double)gather->pixels * gather->quads);
        gathered_pixels += gather->pixels;
    } else if (kernel == KERNEL_tiled_bf16_rows4_stem) {
        expect_fits((double)grid.items * HEIGHT * WIDTH * tiled->epilogue.channels / QUAD);
        tiled_items += grid.items;
    }
    return false;
}

void check_gpu_limits(void) {
    const struct conv_axis three = {3, 1, 1, 1}, one = {1, 1, 1, 0};
    struct gpu_chain chain = {{{{1, 64, three, three}, GPU_GATHER, GPU_TWO_BFLOAT16},
                               {{64, 64, three, three}, GPU_TILED, GPU_TWO_BFLOAT16},
                               {{64, 65, one, one}, GPU_GATHER, GPU_TWO_BFLOAT16}},
                              .length = 3,
                              .input_strides = {(int64_t)HEIGHT * WIDTH, 1, WIDTH, 1},
                              .batch = BATCH,
                              .height = HEIGHT,
                              .width = WIDTH};
    checker.multiprocessors = 132;
    checker.on_launch = check_indices;
    expect_ok(checker.kernels->convolve(checker.stream, &chain, &checker.error));
    expect_within("slices that miss items",
                  tiled_items != BATCH || gathered_pixels != (int64_t)BATCH * HEIGHT * WIDTH, 0);

    checker.on_launch = NULL;
    chain.height = chain.width = 1 << 14;
    struct gpu_keypoints head = {.items = 1, .rows = 1 << 13, .columns = 1 << 13};
    struct gpu_image_pass pass = {.width = 1 << 16, .height = 1 << 16};
    const enum status statuses[] = {
        checker.kernels->convolve(checker.stream, &chain, &checker.error),
        checker.kernels->find_peaks(checker.stream, &head, &checker.error),
        checker.kernels->image_pass(checker.stream, &pass, &checker.error)};
    for (int i = 0; i < LENGTH(statuses); i++)
        expect_within("too large, yet taken", statuses[i] != ST_DEVICE_FULL, 0);
}
