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
#include <numeric>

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

// The highest level of each channel. They are the last axis.
std::vector<uint8_t> peaks_of(const uint8_t *levels, int64_t count, int64_t channels) {
    int64_t period = std::lcm(channels, scanned_bytes);
    std::vector<uint8_t> peaks(period);
    uint8_t *highest = peaks.data();
    int64_t next = 0;
    for (; next + period <= count; next += period)
        for (int64_t place = 0; place < period; place += scanned_bytes) {
            ByteLanes values;
            ByteLanes most;
            std::memcpy(&values, levels + next + place, scanned_bytes);
            std::memcpy(&most, highest + place, scanned_bytes);
            most = values > most ? values : most;
            std::memcpy(highest + place, &most, scanned_bytes);
        }
    for (int64_t place = 0; next + place < count; place++)
        highest[place] = std::max(highest[place], levels[next + place]);
    for (int64_t place = period - 1; place >= channels; place--)
        highest[place - channels] = std::max(highest[place - channels], highest[place]);
    peaks.resize(channels);
    return peaks;
}

// Those that pass their limits, counting the padding, which has the zero point's level. In a model
// for x86 an outlier makes a few of them so, and rarely more.
std::vector<int64_t> channels_over(const at::Tensor &input, int64_t channel_axis,
                                   const at::Tensor &limits, bool is_padded) {
    at::Tensor levels = levels_of(input).movedim(channel_axis, -1).contiguous();
    std::vector<uint8_t> peaks =
        peaks_of(levels.const_data_ptr<uint8_t>(), levels.numel(), limits.numel());
    const auto *most = limits.const_data_ptr<uint8_t>();
    int64_t padding = is_padded ? input.q_zero_point() : 0;
    std::vector<int64_t> channels;
    for (int64_t channel = 0; channel < std::ssize(peaks); channel++)
        if (std::max<int64_t>(peaks[channel], padding) > most[channel]) channels.push_back(channel);
    return channels;
}

// With no limits, the products that are added are those of two neighbouring channels.
bool may_saturate(const at::Tensor &input, int64_t channel_axis,
                  const std::optional<at::Tensor> &limits, bool is_padded) {
    if (input.scalar_type() != at::kQUInt8) return false; // The engine refuses it.
    if (limits) return !channels_over(input, channel_axis, *limits, is_padded).empty();
    at::Tensor levels = levels_of(input).movedim(channel_axis, -1).contiguous();
    return (is_padded && 2 * input.q_zero_point() > safe_pair_sum) ||
           has_large_pair(levels.const_data_ptr<uint8_t>(), levels.numel());
}

at::Tensor saturable_channels(const at::Tensor &input, const at::Tensor &limits, bool is_padded) {
    return at::tensor(channels_over(input, 1, limits, is_padded));
}

// In place, since nothing else reads the engine's output.
at::Tensor replace_channels(const at::Tensor &output, const at::Tensor &channels,
                            const at::Tensor &exact) {
    levels_of(output).index_copy_(1, channels, levels_of(exact));
    return output;
}

// Sums of whole numbers are exact in float32. A linear layer has no stride. A depthwise one may be
// asked for only some channels.
at::Tensor exact_layer(const at::Tensor &input, const std::optional<at::Tensor> &channels,
                       const at::Tensor &levels, const at::Tensor &scales, const at::Tensor &zeros,
                       const std::optional<at::Tensor> &bias, at::IntArrayRef stride,
                       at::IntArrayRef padding, at::IntArrayRef dilation, bool transposed,
                       at::IntArrayRef output_padding, int64_t groups, bool relu, double scale,
                       int64_t zero_point) {
    c10::impl::ExcludeDispatchKeyGuard in_float32(c10::autocast_dispatch_keyset);
    TORCH_CHECK(input.is_quantized(), "an int8 layer was given a tensor that is not quantized");
    auto asked = [&](const at::Tensor &all) {
        return channels && all.size(0) > 1 ? all.index_select(0, *channels) : all;
    };
    at::Tensor values = levels_of(input);
    if (channels) {
        values = values.movedim(1, -1).index({at::indexing::Ellipsis, *channels}).movedim(-1, 1);
        groups = channels->numel();
    }
    values = values.to(at::kFloat).sub_(input.q_zero_point());
    at::Tensor weight = asked(levels.to(at::kFloat).sub_(zeros));
    at::Tensor sums = stride.empty()
                          ? at::linear(values, weight)
                          : at::convolution(values, weight, std::nullopt, stride, padding, dilation,
                                            transposed, output_padding, groups);
    std::vector<int64_t> by_channel(stride.size() + 1, 1);
    by_channel[0] = -1;
    at::Tensor unit = asked(scales).mul(input.q_scale()).view(by_channel);
    if (bias) sums.add_(asked(*bias).view(by_channel).div(unit));
    sums.mul_(unit.div(at::scalar_tensor(scale, at::kFloat))).round_().add_(zero_point);
    int64_t least = input.scalar_type() == at::kQInt8 ? -128 : 0;
    sums.clamp_(relu ? zero_point : least, least + 255);
    return at::_make_per_tensor_quantized_tensor(sums.to(c10::toUnderlying(input.scalar_type())),
                                                 scale, zero_point);
}

TORCH_LIBRARY_FRAGMENT(saccade, library) {
    library.def("may_saturate(Tensor input, int channel_axis, Tensor? limits, bool is_padded) "
                "-> bool",
                may_saturate);
    library.def("saturable_channels(Tensor input, Tensor limits, bool is_padded) -> Tensor",
                saturable_channels);
    library.def("replace_channels(Tensor output, Tensor channels, Tensor exact) -> Tensor",
                replace_channels);
    library.def("exact_int8_layer(Tensor input, Tensor? channels, Tensor levels, Tensor scales, "
                "Tensor zeros, "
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

    bool is_padded() const {
        return std::ranges::any_of(padding, [](int64_t length) { return length > 0; });
    }

    bool is_depthwise() const {
        return groups > 1 && levels.size(0) == groups && levels.size(1) == 1;
    }

    // A convolution along one axis is packed as one with a height of 1.
    void drop_height() {
        levels = levels.squeeze(2);
        zeros = zeros.squeeze(-1);
        for (auto *lengths : {&stride, &padding, &dilation, &output_padding})
            lengths->erase(lengths->begin());
    }

    // For each input channel, the level up to which no two neighbouring products pass 16 bits
    // together. The engine takes a filter's weights in channels-last order.
    at::Tensor safe_levels() const {
        at::Tensor rows =
            at::constant_pad_nd(levels.movedim(1, -1).flatten(1).to(at::kFloat), {0, 1});
        auto largest_pair = [](const at::Tensor &all) {
            return all.relu().unfold(1, 2, 1).sum(2).amax(1);
        };
        at::Tensor worst = at::maximum(largest_pair(rows), largest_pair(-rows));
        at::Tensor by_group = worst.view({groups, -1}).amax(1).clamp_min(1);
        at::Tensor most = at::full_like(by_group, INT16_MAX).div(by_group).floor().clamp_max(255);
        return most.to(at::kByte).repeat_interleave(levels.size(1));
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

Value *insert_exact_layer(Node *node, const Int8Layer &layer, Value *channels = nullptr) {
    torch::jit::Graph &graph = *node->owningGraph();
    std::vector<Value *> arguments = {node->input(0),
                                      channels ? channels : graph.insertConstant({})};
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
    return insert_call(graph, "saccade::may_saturate",
                       {node->input(0), graph.insertConstant(layer.stride.empty() ? -1 : 1),
                        graph.insertConstant(limits), graph.insertConstant(layer.is_padded())},
                       c10::BoolType::get());
}

Value *insert_correction(Node *node, const Int8Layer &layer) {
    torch::jit::Graph &graph = *node->owningGraph();
    Value *channels = insert_call(graph, "saccade::saturable_channels",
                                  {node->input(0), graph.insertConstant(layer.safe_levels()),
                                   graph.insertConstant(layer.is_padded())},
                                  c10::TensorType::get());
    return insert_call(graph, "saccade::replace_channels",
                       {node->output(), channels, insert_exact_layer(node, layer, channels)},
                       c10::TensorType::get());
}

void replace_int8_layer(Node *node, const Int8Layer &layer) {
    torch::jit::WithInsertPoint before(node);
    node->output()->replaceAllUsesWith(insert_exact_layer(node, layer));
    node->destroy();
}

// A depthwise layer runs in the engine either way, and its channels are then corrected.
void guard_int8_layer(Node *node, const Int8Layer &layer) {
    torch::jit::Graph &graph = *node->owningGraph();
    torch::jit::WithInsertPoint after(node->next());
    Node *branch =
        graph.insertNode(graph.create(c10::prim::If, {insert_saturation_check(node, layer)}));
    node->output()->replaceAllUsesWith(branch->output()->setType(c10::TensorType::get()));
    torch::jit::Block *exact = branch->addBlock();
    torch::jit::Block *usual = branch->addBlock();
    if (!layer.is_depthwise()) node->moveBefore(usual->return_node());
    usual->registerOutput(node->output());
    torch::jit::WithInsertPoint inside(exact);
    exact->registerOutput(layer.is_depthwise() ? insert_correction(node, layer)
                                               : insert_exact_layer(node, layer));
}

bool makes_signed_levels(Node *node, const torch::jit::Module &module) {
    return is_one_of(node, {"quantize_per_tensor"}) &&
           is_number(resolve_constant(node->inputs().back(), module),
                     static_cast<int64_t>(at::kQInt8));
}

} // namespace

void guard_int8_layers(const torch::jit::Module &module, torch::jit::Graph &graph) {
    std::vector<Node *> nodes;
    collect_nodes(graph.block(), nodes);
    bool is_signed =
        std::ranges::any_of(nodes, [&](Node *node) { return makes_signed_levels(node, module); });
    std::erase_if(nodes, [](const Node *node) { return !is_quantized_operator(node); });
    if (nodes.empty() || at::globalContext().qEngine() != at::QEngine::X86) return;
    bool guards_all = dense_layers_saturate();
    for (Node *node : nodes) {
        // These quantize their own input, and can leave its top bit unused.
        if (auto range = node->schema().argumentIndexWithName("reduce_range")) {
            torch::jit::WithInsertPoint before(node);
            if (guards_all || name_has(node, "conv"))
                node->replaceInput(*range, graph.insertConstant(true));
        } else if (auto layer = read_int8_layer(node, module)) {
            // FBGEMM takes no signed activations, and its transposed layers are wrong at any level.
            if (is_signed || layer->transposed)
                replace_int8_layer(node, *layer);
            else if (guards_all || layer->groups > 1)
                guard_int8_layer(node, *layer);
        }
    }
}

} // namespace saccade
