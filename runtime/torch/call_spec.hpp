// The nesting of an AOTInductor package's inputs or outputs, which the package itself flattens.
#pragma once

#include "runtime/torch/values.hpp"

#include <span>

namespace saccade {

struct CallSpec {
    bool is_leaf = false;
    std::vector<std::string> keys; // a dict's; empty for a tuple or a list
    std::vector<CallSpec> children;

    // From the JSON of PyTorch's treespec_dumps. Throws BadModel.
    static CallSpec parse(const std::string &text);

    // Each leaf's nearest key, or "" if it has none.
    void name_leaves(const std::string &own, std::vector<std::string> &names) const;

    // Takes its leaves from the front of the list.
    c10::IValue nest(std::span<const at::Tensor> &leaves) const;
};

} // namespace saccade
