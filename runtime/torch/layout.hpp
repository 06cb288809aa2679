// How a model's outputs divide among items. Only running it at two batch sizes can tell.
#pragma once

#include "runtime/torch/values.hpp"

#include <map>
#include <optional>
#include <set>

namespace saccade {

enum class FirstAxis : uint8_t {
    batch,
    one,   // of length 1, but it does not follow the batch
    other, // the output's own, to be kept even where its length is 1
};

struct Layout {
    std::set<std::string> lists_by_item;
    std::map<std::string, FirstAxis> axes;
    int64_t padded_batch = 0;        // if not 0, the only size at which it answers rightly
    const char *why_mixed = nullptr; // if an item changes its neighbours' answers

    bool keeps_batch_axes() const;
};

struct Member {
    std::string name;
    c10::IValue value;
};

// A tuple's or a list's; empty for anything else.
c10::ArrayRef<c10::IValue> entries_of(const c10::IValue &value);

// A tuple's, list's or dict's. At the top, name is empty: a dict gives its keys, and anything else
// output0, output1... Below the top, keys and positions are joined to the name with dots.
std::optional<std::vector<Member>> members_of(const Member &container);
std::string leaf_name(const Member &leaf);

// The top, without the empty dict of losses that torchvision's detectors return first.
Member top_of(const c10::IValue &returned);

using Returned = std::optional<c10::IValue>; // empty if the model threw

bool starts_with(const Returned &value, int64_t length);

// From what the model returned for a batch of `rows`, and for one of second_rows.
Layout learn_layout(const c10::IValue &first, int64_t rows, const Returned &second,
                    int64_t second_rows);

} // namespace saccade
