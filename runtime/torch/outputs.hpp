// What a model returns, as named tensors that each belong to one item or to all.
#pragma once

#include "runtime/torch/network.hpp"

#include <map>
#include <optional>
#include <set>

namespace saccade {

enum class FirstAxis : uint8_t {
    batch,
    one,   // of length 1, but it does not follow the batch
    other, // the output's own, to be kept even where its length is 1
};

// How a model's outputs divide among items. Only running it at two batch sizes can tell.
struct Layout {
    std::set<std::string> lists_by_item;
    std::map<std::string, FirstAxis> axes;
    int64_t padded_batch = 0; // if not 0, the only size at which it answers rightly
};

struct Member {
    std::string name;
    c10::IValue value;
};

// A tuple's, list's or dict's. At the top, name is empty: a dict gives its keys, and anything else
// output0, output1... Below the top, keys and positions are joined to the name with dots.
std::optional<std::vector<Member>> members_of(const Member &container);
std::string leaf_name(const Member &leaf);

// The top, without the empty dict of losses that torchvision's detectors return first.
Member top_of(const c10::IValue &returned);

// In types that a reply can hold, on the device. The model ran `rows` rows, the first `items` of
// them real. Throws if the outputs cannot be divided.
std::vector<NamedTensor> flatten_outputs(const c10::IValue &returned, const Layout &layout,
                                         const Habits &habits, int64_t items, int64_t rows,
                                         at::Device device);

void rename_outputs(std::vector<NamedTensor> &outputs, const recipe &recipe, int64_t items);

} // namespace saccade
