// What an AOTInductor package was compiled for, read from the C++ source that it carries. Only this
// module knows that source's wording. There is no other record of the inputs' types and lengths,
// and the code takes them on trust: even AOTI_RUNTIME_CHECK_INPUTS checks neither a length's step
// nor that two lengths are equal, so it would read out of bounds.
#pragma once

#include "runtime/torch/call_spec.hpp"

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

struct PackageSource {
    std::vector<CompiledInput> inputs;
    // The runner has these too, but a package for a GPU is described before it loads.
    CallSpec input_nesting, output_nesting;
    long threads;          // 0 unless a count is compiled in
    bool decides_by_value; // some length follows from the inputs' values
};

// Throws BadModel if the inputs cannot be made out.
PackageSource read_package_source(const std::string &source);

} // namespace saccade
