// Outputs that are computed after a model has returned, and only where they are wanted.
#pragma once

#include "runtime/torch/c_api.hpp"

#include <ATen/core/Tensor.h>

#include <vector>

namespace saccade {

// An output that has its memory, but no values yet.
struct DeferredOutput {
    conv_chain chain;
    int64_t item_floats; // of the output
    std::shared_ptr<const void> filters;
    std::vector<at::Tensor> maps;

    // Does nothing unless item_data is where one of its items starts. See conv_chain for wanted.
    void complete(const void *item_data, const uint8_t *wanted) const;
};

// While one lives, this thread's outputs are deferred into that list; with nullptr, none is.
class Deferral {
public:
    explicit Deferral(std::vector<DeferredOutput> *list);
    Deferral(const Deferral &) = delete;
    ~Deferral();

private:
    std::vector<DeferredOutput> *outer_;
};

bool may_defer();
void defer_output(DeferredOutput output);

} // namespace saccade
