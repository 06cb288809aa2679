/* Every kernel, as X(file, name, what its template is given...). A kernel takes one argument, the
 * struct FILE_arguments of arguments.h. Each line costs compile time for every architecture. */
#ifndef SACCADE_RUNTIME_CUDA_KERNELS_CATALOG_H
#define SACCADE_RUNTIME_CUDA_KERNELS_CATALOG_H

/* PARTS, TILES, WARPS, SPLIT */
#define GATHER_KERNELS(X)                                                                          \
    X(gather, gather_f16_split8, 1, 1, 8, 8)                                                       \
    X(gather, gather_f16_split4, 1, 2, 4, 4)                                                       \
    X(gather, gather_f16_split1, 1, 2, 4, 1)                                                       \
    X(gather, gather_bf16_split8, 2, 1, 8, 8)                                                      \
    X(gather, gather_bf16_split4, 2, 2, 4, 4)                                                      \
    X(gather, gather_bf16_split1, 2, 2, 4, 1)

/* PARTS, ROWS, STEM */
#define TILED_KERNELS(X)                                                                           \
    X(tiled, tiled_f16_rows1, 1, 1, false)                                                         \
    X(tiled, tiled_f16_rows2, 1, 2, false)                                                         \
    X(tiled, tiled_f16_rows4, 1, 4, false)                                                         \
    X(tiled, tiled_f16_rows2_stem, 1, 2, true)                                                     \
    X(tiled, tiled_f16_rows4_stem, 1, 4, true)                                                     \
    X(tiled, tiled_bf16_rows1, 2, 1, false)                                                        \
    X(tiled, tiled_bf16_rows2, 2, 2, false)                                                        \
    X(tiled, tiled_bf16_rows4, 2, 4, false)                                                        \
    X(tiled, tiled_bf16_rows2_stem, 2, 2, true)                                                    \
    X(tiled, tiled_bf16_rows4_stem, 2, 4, true)

/* RADIUS, from 1 on */
#define SUPPRESS_KERNELS(X)                                                                        \
    X(suppress, suppress_radius1, 1)                                                               \
    X(suppress, suppress_radius2, 2)                                                               \
    X(suppress, suppress_radius3, 3)                                                               \
    X(suppress, suppress_radius4, 4)

#define PLAIN_KERNELS(X)                                                                           \
    X(depthwise, depthwise, 0)                                                                     \
    X(layout, to_dense, 0)                                                                         \
    X(layout, to_blocked_f16, 0)                                                                   \
    X(layout, to_blocked_bf16, 0)                                                                  \
    X(suppress, spread_along_rows, 0)                                                              \
    X(suppress, blank_near_peaks, 0)                                                               \
    X(suppress, maximize_along_rows, 0)                                                            \
    X(suppress, mark_peaks, 0)                                                                     \
    X(keypoints, score_pixels, 0)                                                                  \
    X(keypoints, choose_peaks, 0)                                                                  \
    X(keypoints, sample_descriptors, 0)                                                            \
    X(nearest, find_nearest, 0)                                                                    \
    X(image, image_pass, 0)

#define ALL_KERNELS(X) GATHER_KERNELS(X) TILED_KERNELS(X) SUPPRESS_KERNELS(X) PLAIN_KERNELS(X)

#endif
