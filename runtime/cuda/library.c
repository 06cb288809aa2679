#include "runtime/cuda/library.h"

#include "runtime/cuda/chain.h"
#include "runtime/cuda/image_pass.h"
#include "runtime/cuda/keypoints.h"
#include "runtime/cuda/launch.h"
#include "runtime/cuda/nearest.h"
#include "runtime/cuda/pack.h"

static const struct gpu_kernels table = {.method_suits = pack_method_suits,
                                         .filter_bytes = pack_bytes,
                                         .filter_pack = pack_filter,
                                         .may_be_stem = pack_may_be_stem,
                                         .chain_scratch_bytes = chain_scratch_bytes,
                                         .convolve = chain_launch,
                                         .keypoints_scratch_bytes = keypoints_scratch_bytes,
                                         .find_peaks = keypoints_find,
                                         .describe_peaks = keypoints_describe,
                                         .find_nearest = nearest_launch,
                                         .image_pass = image_pass_launch};

enum status cuda_kernels_open(int ordinal, const struct gpu_kernels **kernels,
                              struct error *error) {
    *kernels = NULL;
    TRY(launch_load_kernels(ordinal, error));
    *kernels = &table;
    return ST_OK;
}
