// Finds, in a frozen graph, a convolution that the kernels support, and what they can fuse of
//     convolution -> [batch norm] -> [+ residual] -> [activation] -> [batch norm] -> [2x2 max-pool]
// A step is fused only if nothing else reads the value before it. A linear layer is a 1x1
// convolution over its rows.
#pragma once

#include "runtime/torch/graph.hpp"

namespace saccade {

// Which shapes can be computed, and so how many steps a layer takes in.
using Supports = bool (*)(const conv_shape *shape);

struct Layer {
    Supports supports = nullptr;
    conv_shape shape{};
    at::Tensor taps, bias, scale, shift; // the last two stay undefined unless the shape scales
    torch::jit::Value *residual = nullptr;
    // Above 1 for a transposed convolution, which is a 1x1 one whose channels hold a patch.
    std::array<int64_t, 2> patch = {1, 1};
    std::vector<torch::jit::Node *> nodes; // the convolution first

    bool is_linear() const {
        return nodes.front()->kind() == c10::aten::linear;
    }

    bool spreads() const {
        return patch[0] * patch[1] > 1;
    }

    // In the host's memory, as float32. They live as long as `held`.
    conv_weights weights(std::vector<at::Tensor> &held) const;
};

// Gives a layer's packed filter, or an undefined tensor to leave the layer to libtorch. The
// filters are those before it in its chain.
using Packer = std::function<at::Tensor(const Layer &layer, at::TensorList earlier)>;

// Linear layers count only on a GPU.
bool may_start_layer(const torch::jit::Node *node);

// The layer will read its residual where `start` is, which is the node or one before it.
std::optional<Layer> match_layer(torch::jit::Node *node, torch::jit::Node *start,
                                 Supports supports = conv_supported);

// Layers that feed only one another become one operator. Returns how many layers were swapped.
int swap_layers(torch::jit::Graph &graph, const Packer &pack);

// Puts a new node, with one tensor as its output, at the graph's insertion point.
torch::jit::Node *insert_operator(torch::jit::Graph &graph, const char *name,
                                  at::ArrayRef<torch::jit::Value *> arguments);
void replace_nodes(const std::vector<torch::jit::Node *> &nodes, torch::jit::Node *replacement);

// Due before any layer's output becomes channels-last.
void loosen_views(const std::shared_ptr<torch::jit::Graph> &graph);

// The one node that reads the layer's output, if it is in the same block; otherwise nullptr.
torch::jit::Node *sole_reader(const Layer &layer);

// Whether a node strictly between the two, in their block, may change a tensor in place.
bool may_write_between(torch::jit::Node *first, torch::jit::Node *last);

} // namespace saccade
