// Keeps int8 layers right on x86. Without VNNI, and in depthwise layers even with it, FBGEMM adds
// each two neighbouring products in 16 bits, with saturation. Models that are made for it leave
// their activations' top bit unused; those for QNNPACK do not, and no file says which it is. The
// choice of engine is the whole process's. So each layer's input is looked at, and one that could
// saturate is computed in float32, with FBGEMM's own rounding.
#include "runtime/torch/literals.hpp"

#include <ATen/native/quantized/PackedParams.h>
#include <torch/library.h>

#include <bit>
#include <cstring>

namespace saccade {
namespace {

using torch::jit::Node;
using torch::jit::Value;

using ByteLanes = uint8_t __attribute__((vector_size(16)));
using PairLanes = int16_t __attribute__((vector_size(16)));
constexpr int64_t scanned_bytes = sizeof(ByteLanes);
constexpr int safe_pair_sum = 256; // times any weight, it fits in 16 bits

// Of quantized values, as plain integers. Borrows the memory.
at::Tensor levels_of(const at::Tensor &input) {
    return at::from_blob(input.data_ptr(), input.sizes(), input.strides(),
                         c10::toUnderlying(input.scalar_type()));
}

bool has_large_pair(const uint8_t *levels, int64_t count) {
    PairLanes found = {};
    int64_t next = 0;
    for (PairLanes pairs; next + scanned_bytes <= count; next += scanned_bytes) {
        std::memcpy(&pairs, levels + next, scanned_bytes);
        found |= (pairs & 255) + (pairs >> 8 & 255) > safe_pair_sum;
    }
    for (; next + 1 < count; next += 2)
        if (levels[next] + levels[next + 1] > safe_pair_sum) return true;
    return std::bit_cast<std::array<uint64_t, 2>>(found) != std::array<uint64_t, 2>{};
}

// The limits repeat after `period`, a multiple of scanned_bytes.
bool passes_limits(const uint8_t *levels, int64_t count, const uint8_t *limits, int64_t period) {
    decltype(ByteLanes() > ByteLanes()) found = {};
    int64_t next = 0;
    for (int64_t place = 0; next + scanned_bytes <= count; next += scanned_bytes) {
        ByteLanes values;
        ByteLanes most;
        std::memcpy(&values, levels + next, scanned_bytes);
        std::memcpy(&most, limits + place, scanned_bytes);
        found |= values > most;
        place = place + scanned_bytes == period ? 0 : place + scanned_bytes;
    }
    for (; next < count; next++)
        if (levels[next] > limits[next % period]) return true;
    return std::bit_cast<std::array<uint64_t, 2>>(found) != std::array<uint64_t, 2>{};
}

// With no limits, the products that are added are those of two neighbouring channels.
bool may_saturate(const at::Tensor &input, int64_t channel_axis,
                  const std::optional<at::Tensor> &limits, int64_t padding_limit) {
    if (input.scalar_type() != at::kQUInt8 || input.q_zero_point() > padding_limit) return true;
    at::Tensor levels = levels_of(input).movedim(channel_axis, -1).contiguous();
    const auto *first = levels.const_data_ptr<uint8_t>();
    return limits ? passes_limits(first, levels.numel(), limits->const_data_ptr<uint8_t>(),
                                  limits->numel())
                  : has_large_pair(first, levels.numel());
}

// Sums of whole numbers are exact in float32. A linear layer has no stride.
at::Tensor exact_layer(const at::Tensor &input, const at::Tensor &levels, const at::Tensor &scales,
                       const at::Tensor &zeros, const std::optional<at::Tensor> &bias,
                       at::IntArrayRef stride, at::IntArrayRef padding, at::IntArrayRef dilation,
                       bool transposed, at::IntArrayRef output_padding, int64_t groups, bool relu,
                       double scale, int64_t zero_point) {
    c10::impl::ExcludeDispatchKeyGuard in_float32(c10::autocast_dispatch_keyset);
    TORCH_CHECK(input.is_quantized(), "an int8 layer was given a tensor that is not quantized");
    at::Tensor values = levels_of(input).to(at::kFloat).sub_(input.q_zero_point());
    at::Tensor weight = levels.to(at::kFloat).sub_(zeros);
    at::Tensor sums = stride.empty()
                          ? at::linear(values, weight)
                          : at::convolution(values, weight, std::nullopt, stride, padding, dilation,
                                            transposed, output_padding, groups);
    std::vector<int64_t> by_channel(stride.size() + 1, 1);
    by_channel[0] = -1;
    at::Tensor unit = scales.mul(input.q_scale()).view(by_channel);
    if (bias) sums.add_(bias->view(by_channel).div(unit));
    sums.mul_(unit.div(at::scalar_tensor(scale, at::kFloat))).round_().add_(zero_point);
    int64_t least = input.scalar_type() == at::kQInt8 ? -128 : 0;
    sums.clamp_(relu ? zero_point : least, least + 255);
    return at::_make_per_tensor_quantized_tensor(sums.to(c10::toUnderlying(input.scalar_type())),
                                                 scale, zero_point);
}

TORCH_LIBRARY_FRAGMENT(saccade, library) {
    library.def("may_saturate(Tensor input, int channel_axis, Tensor? limits, int padding_limit) "
                "-> bool",
                may_saturate);
    library.def("exact_int8_layer(Tensor input, Tensor levels, Tensor scales, Tensor zeros, "
                "Tensor? bias, int[] stride, int[] padding, int[] dilation, bool transposed, "
                "int[] output_padding, int groups, bool relu, float scale, int zero_point) "
                "-> Tensor",
                exact_layer);
}

// Asking the engine, and not the processor, also heeds FBGEMM_ENABLE_INSTRUCTIONS.
bool dense_layers_saturate() {
    constexpr int64_t channels = 64;
    auto filled = [](int level, at::ScalarType type) {
        return at::_make_per_tensor_quantized_tensor(at::full({1, channels}, level, type), 1, 0);
    };
    torch::jit::Stack stack = {filled(127, at::kChar), c10::IValue()};
    c10::Dispatcher::singleton()
        .findSchemaOrThrow("quantized::linear_prepack", "")
        .callBoxed(stack);
    at::Tensor sum = stack[0].toCustomClass<LinearPackedParamsBase>()->apply(filled(255, at::kByte),
                                                                             channels * 127, 0);
    return sum.int_repr().item<int>() != 255;
}

struct Int8Layer {
    at::Tensor levels, scales, zeros;
    std::optional<at::Tensor> bias;
    std::vector<int64_t> stride, padding, dilation, output_padding;
    bool transposed = false;
    int64_t groups = 1;

    void read_weights(const std::tuple<at::Tensor, std::optional<at::Tensor>> &unpacked) {
        const at::Tensor &weight = std::get<0>(unpacked);
        bool is_uniform = weight.qscheme() == at::kPerTensorAffine;
        levels = weight.int_repr().contiguous();
        if (std::get<1>(unpacked)) bias = std::get<1>(unpacked)->detach();
        scales = is_uniform ? at::full({1}, weight.q_scale(), at::kFloat)
                            : weight.q_per_channel_scales().to(at::kFloat);
        zeros = is_uniform ? at::full({1}, weight.q_zero_point(), at::kFloat)
                           : weight.q_per_channel_zero_points().to(at::kFloat);
        for (int64_t axis = transposed ? 2 : 1; axis < levels.dim(); axis++)
            zeros = zeros.unsqueeze(-1);
    }

    template <int axes> void read_convolution(const c10::IValue &packed) {
        auto layer = packed.toCustomClass<ConvPackedParamsBase<axes>>();
        stride = layer->stride().vec();
        padding = layer->padding().vec();
        dilation = layer->dilation().vec();
        output_padding = layer->output_padding().vec();
        transposed = layer->transpose();
        groups = layer->groups();
        read_weights(layer->unpack());
    }

    // A convolution along one axis is packed as one with a height of 1.
    void drop_height() {
        levels = levels.squeeze(2);
        zeros = zeros.squeeze(-1);
        for (auto *lengths : {&stride, &padding, &dilation, &output_padding})
            lengths->erase(lengths->begin());
    }

    // For each input channel, the level up to which no two products pass 16 bits together.
    at::Tensor safe_levels() const {
        at::Tensor rows = at::constant_pad_nd(levels.flatten(1).to(at::kFloat), {0, 2});
        auto largest_pair = [](const at::Tensor &all) {
            return std::get<0>(all.topk(2, 1)).sum(1);
        };
        at::Tensor worst = at::maximum(largest_pair(rows), largest_pair(-rows));
        at::Tensor by_group = worst.view({groups, -1}).amax(1).clamp_min(1);
        at::Tensor most = at::full_like(by_group, INT16_MAX).div(by_group).floor().clamp_max(255);
        return most.to(at::kByte).repeat_interleave(levels.size(1)).repeat({scanned_bytes});
    }
};

std::optional<Int8Layer> read_int8_layer(Node *node, const torch::jit::Module &module) {
    if (!is_one_of(node, {"linear", "linear_relu", "conv1d", "conv1d_relu", "conv2d", "conv2d_relu",
                          "conv3d", "conv3d_relu", "conv_transpose1d", "conv_transpose2d",
                          "conv_transpose3d"}))
        return std::nullopt;
    auto packed = resolve_constant(node->input(1), module);
    if (!packed || !packed->isCustomClass()) return std::nullopt;
    Int8Layer layer;
    if (name_has(node, "linear"))
        layer.read_weights(packed->toCustomClass<LinearPackedParamsBase>()->unpack());
    else if (name_has(node, "3d"))
        layer.read_convolution<3>(*packed);
    else
        layer.read_convolution<2>(*packed);
    if (name_has(node, "1d")) layer.drop_height();
    return layer;
}

Value *insert_exact_layer(Node *node, const Int8Layer &layer) {
    torch::jit::Graph &graph = *node->owningGraph();
    std::vector<Value *> arguments = {node->input(0)};
    for (const c10::IValue &constant :
         std::vector<c10::IValue>{layer.levels, layer.scales, layer.zeros, layer.bias, layer.stride,
                                  layer.padding, layer.dilation, layer.transposed,
                                  layer.output_padding, layer.groups, name_has(node, "relu")})
        arguments.push_back(graph.insertConstant(constant));
    for (Value *quantization : node->inputs().slice(node->inputs().size() - 2))
        arguments.push_back(quantization);
    return insert_call(graph, "saccade::exact_int8_layer", arguments, c10::TensorType::get());
}

Value *insert_saturation_check(Node *node, const Int8Layer &layer) {
    torch::jit::Graph &graph = *node->owningGraph();
    std::optional<at::Tensor> limits;
    if (layer.levels.size(1) % 2) limits = layer.safe_levels();
    // Padding has the zero point's level.
    int64_t padding_limit = limits ? limits->min().item<int64_t>() : safe_pair_sum / 2;
    if (std::ranges::all_of(layer.padding, [](int64_t length) { return length == 0; }))
        padding_limit = 255;
    return insert_call(graph, "saccade::may_saturate",
                       {node->input(0), graph.insertConstant(layer.stride.empty() ? -1 : 1),
                        graph.insertConstant(limits), graph.insertConstant(padding_limit)},
                       c10::BoolType::get());
}

void guard_int8_layer(Node *node, const Int8Layer &layer) {
    torch::jit::Graph &graph = *node->owningGraph();
    torch::jit::WithInsertPoint before(node);
    // FBGEMM's transposed convolutions are wrong at any level.
    if (layer.transposed) {
        node->output()->replaceAllUsesWith(insert_exact_layer(node, layer));
        node->destroy();
        return;
    }
    Node *branch =
        graph.insertNode(graph.create(c10::prim::If, {insert_saturation_check(node, layer)}));
    node->output()->replaceAllUsesWith(branch->output()->setType(c10::TensorType::get()));
    torch::jit::Block *exact = branch->addBlock();
    torch::jit::Block *usual = branch->addBlock();
    node->moveBefore(usual->return_node());
    usual->registerOutput(node->output());
    torch::jit::WithInsertPoint inside(exact);
    exact->registerOutput(insert_exact_layer(node, layer));
}

// FBGEMM takes no signed activations at all.
bool makes_signed_levels(Node *node) {
    return is_one_of(node, {"quantize_per_tensor"}) &&
           is_number(constant_argument(node, "dtype"), static_cast<int64_t>(at::kQInt8));
}

} // namespace

void guard_int8_layers(const torch::jit::Module &module, torch::jit::Graph &graph) {
    std::vector<Node *> nodes;
    collect_nodes(graph.block(), nodes);
    bool is_signed = std::ranges::any_of(nodes, makes_signed_levels);
    std::erase_if(nodes, [](const Node *node) { return !is_quantized_operator(node); });
    if (nodes.empty() || at::globalContext().qEngine() != at::QEngine::X86) return;
    bool guards_all = is_signed || dense_layers_saturate();
    for (Node *node : nodes) {
        // These quantize their own input, and can leave its top bit unused.
        if (auto range = node->schema().argumentIndexWithName("reduce_range")) {
            torch::jit::WithInsertPoint before(node);
            if (guards_all || name_has(node, "conv"))
                node->replaceInput(*range, graph.insertConstant(true));
        } else if (auto layer = read_int8_layer(node, module)) {
            if (guards_all || layer->transposed || layer->groups > 1)
                guard_int8_layer(node, *layer);
        }
    }
}

} // namespace saccade
