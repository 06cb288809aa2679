// The attributes of a TorchScript module that its forward method writes.
#pragma once

#include "runtime/torch/graph.hpp"

namespace saccade {

bool writes_state(torch::jit::Node *node, const torch::jit::Module &module);

class SavedState {
public:
    SavedState() = default;
    // Copies them as they are now. forward must have been inlined.
    explicit SavedState(const torch::jit::Module &module);

    // With new copies, so that earlier outputs which are views of them stay as they are.
    void restore() const;

private:
    struct Attribute {
        c10::intrusive_ptr<c10::ivalue::Object> owner;
        std::string name;
        c10::IValue value;
    };

    void save(torch::jit::Node *access, const torch::jit::Module &module);

    std::vector<Attribute> attributes_;
};

} // namespace saccade
