// The stand-ins for saccade's kernels, in the CPU's operators.
#pragma once

extern "C" {
#include "tests/cuda_sim/launch.h"
}

#include <ATen/ATen.h>

namespace simulated {

// Each declares a stretch of device memory, and gives the CPU's view of it.
at::Tensor reads(cudaStream_t stream, const void *address, at::IntArrayRef sizes,
                 at::ScalarType type = at::kFloat);
at::Tensor writes(cudaStream_t stream, void *address, at::IntArrayRef sizes,
                  at::ScalarType type = at::kFloat);

// `parts` is as PARTS in the kernels.
void gather(cudaStream_t stream, const gather_arguments &p, int parts);
void tiled(cudaStream_t stream, const tiled_arguments &p, int items, int parts);
void depthwise(cudaStream_t stream, const depthwise_arguments &p);
void change_layout(cudaStream_t stream, const layout_arguments &p, int blocked_parts);

void score_pixels(cudaStream_t stream, const keypoints_arguments &p, int items);
void suppress_in_tiles(cudaStream_t stream, const suppress_arguments &p, int items);
void suppress_along_axis(cudaStream_t stream, const suppress_arguments &p, int items, kernel pass);
void choose_peaks(cudaStream_t stream, const keypoints_arguments &p, int items);
void sample_descriptors(cudaStream_t stream, const keypoints_arguments &p, int items);

} // namespace simulated
