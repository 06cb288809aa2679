#include "runtime/torch/deferral.hpp"

#include "runtime/torch/graph/c_api.hpp"
#include "runtime/torch/team.hpp"

namespace saccade {
namespace {

thread_local std::vector<DeferredOutput> *deferred_outputs = nullptr;

} // namespace

void DeferredOutput::complete(const void *item_data, const uint8_t *wanted) const {
    conv_chain item = chain;
    item.batch = 1;
    item.wanted = wanted;
    for (int i = 0; i < chain.batch; i++) {
        if (item.output == item_data) {
            chain_set_team(&item, own_team());
            at::Tensor scratch = empty_bytes(conv_scratch_bytes(&item));
            item.scratch = scratch.mutable_data_ptr();
            return conv_run(&item);
        }
        item.input += item.input_stride * item.height * item.width;
        item.output += item_floats;
    }
}

Deferral::Deferral(std::vector<DeferredOutput> *list)
    : outer_(std::exchange(deferred_outputs, list)) {
}

Deferral::~Deferral() {
    deferred_outputs = outer_;
}

bool may_defer() {
    return deferred_outputs != nullptr;
}

void defer_output(DeferredOutput output) {
    deferred_outputs->push_back(std::move(output));
}

} // namespace saccade
