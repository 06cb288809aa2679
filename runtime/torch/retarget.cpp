// Makes a graph run on the device that it was loaded for, wherever it was saved.
#include "runtime/torch/gpu/device.hpp"
#include "runtime/torch/graph.hpp"

#include <torch/csrc/jit/passes/inline_fork_wait.h>
#include <torch/csrc/jit/passes/inliner.h>

namespace saccade {
namespace {

using torch::jit::Node;

void retarget_constant(Node *node, at::Device device, std::string &foreign) {
    c10::IValue value = torch::jit::toIValue(node->output()).value_or(c10::IValue());
    // Tracing turns x.device into a constant.
    if (value.isDevice() && !value.toDevice().is_cpu()) foreign = value.toDevice().str();
    if (value.isDevice()) node->s_(c10::attr::value, device.str());
    if (!value.isTensor() || value.toTensor().dim() != 0) return;
    // It also turns Python's numbers into tensors. On a GPU, a sum on sizes would end in a wait.
    at::ScalarType type = value.toTensor().scalar_type();
    if (type == at::kLong || type == at::kDouble)
        node->t_(c10::attr::value, value.toTensor().cpu());
}

// Tracing records cuDNN's switches in each convolution, where they override the process's.
void set_switch(Node *convolution, const char *name, bool value) {
    auto position = convolution->schema().argumentIndexWithName(name);
    if (!position) return;
    torch::jit::WithInsertPoint before(convolution);
    convolution->replaceInput(*position, convolution->owningGraph()->insertConstant(value));
}

} // namespace

void retarget(const torch::jit::Module &module, at::Device device, engine_facts &facts) {
    auto graph = module.get_method("forward").graph();
    torch::jit::Inline(*graph);
    if (device.is_cuda()) {
        // A forked task would run on another thread, and so outside the compute stream.
        torch::jit::InlineForkWait(graph);
        torch::jit::Inline(*graph);
    }
    std::vector<Node *> nodes;
    collect_nodes(graph->block(), nodes);
    std::string foreign;
    for (Node *node : nodes) {
        if (node->kind() == c10::prim::Constant) retarget_constant(node, device, foreign);
        if (node->kind() == c10::aten::_convolution && device.is_cuda()) {
            set_switch(node, "benchmark", false);
            set_switch(node, "cudnn_enabled", true);
            set_switch(node, "allow_tf32", allows_tf32());
        }
        if (is_one_of(node, {"cuda"}) && device.is_cpu()) {
            foreign = "cuda";
            node->output()->replaceAllUsesWith(node->input(0));
            node->destroy();
        }
    }
    if (!foreign.empty())
        remark(facts,
               "the device " + foreign +
                   " is traced in; saccade puts the one that the model runs on in its place");
}

} // namespace saccade
