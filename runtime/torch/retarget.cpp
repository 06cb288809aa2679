// Makes a graph run on the device that it was loaded for, wherever it was saved.
#include "runtime/torch/graph.hpp"

#include <torch/csrc/jit/passes/inline_fork_wait.h>
#include <torch/csrc/jit/passes/inliner.h>

namespace saccade {

void retarget(const torch::jit::Module &module, at::Device device) {
    auto graph = module.get_method("forward").graph();
    torch::jit::Inline(*graph);
    if (device.is_cuda()) {
        // A forked task would run on another thread, and so outside the compute lane.
        torch::jit::InlineForkWait(graph);
        torch::jit::Inline(*graph);
    }
    std::vector<torch::jit::Node *> nodes;
    collect_nodes(graph->block(), nodes);
    for (torch::jit::Node *node : nodes) {
        if (node->kind() != c10::prim::Constant) continue;
        c10::IValue value = torch::jit::toIValue(node->output()).value_or(c10::IValue());
        // Tracing turns x.device into a constant.
        if (value.isDevice()) node->s_(c10::attr::value, device.str());
        // It also does sums on sizes with tensors. On a GPU, reading each would be a wait.
        if (value.isTensor() && value.toTensor().dim() == 0 &&
            value.toTensor().scalar_type() == at::kLong)
            node->t_(c10::attr::value, value.toTensor().cpu());
    }
}

} // namespace saccade
