// The keypoints head's dense work in ATen's operators, for a GPU. model/heads/keypoints.c is its
// native twin. No shape depends on the data and nothing waits for the device, so it can be
// captured.
#pragma once

#include "runtime/torch/values.hpp"

namespace saccade {

// From the model's outputs to keypoints [N,K,2], scores [N,K] and descriptors [N,K,D], best first.
std::vector<NamedTensor> find_keypoints(const std::vector<NamedTensor> &outputs,
                                        const keypoints_plan &plan);

} // namespace saccade
