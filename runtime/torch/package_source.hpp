// The inputs that an AOTInductor package was compiled for. Its code takes them on trust, and would
// read out of bounds, so they are read from the C++ source that the package carries.
#pragma once

#include "runtime/torch/values.hpp"

#include <map>
#include <optional>

namespace saccade {

struct CompiledAxis {
    int64_t low = 1, high = ANY_LENGTH, step = 1;
    std::optional<std::pair<size_t, size_t>> same_as; // an input, and its axis
};

struct CompiledInput {
    at::ScalarType type;
    std::vector<CompiledAxis> axes;    // the first is the batch
    std::map<size_t, int64_t> strides; // those that are constant
};

// After the first opening; empty if there is none.
std::string text_between(const std::string &text, const std::string &opening,
                         const std::string &closing);

// Throws BadModel if they cannot be made out.
std::vector<CompiledInput> read_compiled_inputs(const std::string &source);

} // namespace saccade
