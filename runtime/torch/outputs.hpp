// What a model returns, as named tensors that each belong to one item or to all.
#pragma once

#include "runtime/torch/layout.hpp"

namespace saccade {

// In types that a reply can hold, on the device. The model ran `rows` rows, the first `items` of
// them real. Throws if the outputs cannot be divided. For a model of one size, a batch axis that
// goes missing shows an input of another.
std::vector<NamedTensor> flatten_outputs(const c10::IValue &returned, const Layout &layout,
                                         bool is_for_one_size, int64_t items, int64_t rows,
                                         at::Device device);

void rename_outputs(std::vector<NamedTensor> &outputs, const recipe &recipe, int64_t items);

} // namespace saccade
