// The keypoints head's dense work on a GPU. model/heads/keypoints.c is its twin on the CPU. Unless
// the plan is counted, no shape depends on the data and nothing waits, so it can be captured.
#pragma once

#include "runtime/torch/values.hpp"

namespace saccade {

// From the model's outputs to keypoints [N,K,2], scores [N,K] and descriptors [N,K,D], best first.
std::vector<NamedTensor> find_keypoints(const std::vector<NamedTensor> &outputs,
                                        const keypoints_plan &plan, bool in_kernels);

// Compares the head's kernels with ATen's operators on this GPU. Empty if they are right and
// faster; otherwise why they are not to be used.
std::string judge_keypoints_kernels(bool is_timed);

// The rest is for keypoints_aten.cpp, which serves cards that the kernels do not.

struct Keypoints {
    at::Tensor points, scores, descriptors;
};

Keypoints keypoints_in_aten(const at::Tensor &logits, const at::Tensor &map,
                            const keypoints_plan &plan);

// The rows that a counted plan gives, for each item's number of peaks. It waits for the GPU.
int64_t counted_rows(const at::Tensor &peaks, const keypoints_plan &plan);

} // namespace saccade
