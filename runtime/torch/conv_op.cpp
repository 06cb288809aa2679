#include "runtime/torch/conv_op.hpp"

#include "runtime/torch/gpu/filters.hpp"
#include "runtime/torch/team.hpp"
#include "runtime/torch/watching.hpp"

#include <ATen/ExpandUtils.h>
#include <ATen/autocast_mode.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/ops/empty.h>
#include <torch/library.h>

#include <climits>

namespace saccade {
namespace {

// Each thread's share of a band: enough rows for many tasks, and few enough to stay in L3.
constexpr size_t band_bytes_per_thread = size_t{2} << 20;

thread_local std::vector<DeferredOutput> *deferred_outputs = nullptr;

const conv_filter *as_filter(const at::Tensor &packed) {
    return static_cast<const conv_filter *>(packed.const_data_ptr());
}

// Under autocast, libtorch's layers give halves.
at::Tensor widen(const at::Tensor &tensor) {
    bool is_half = tensor.scalar_type() == at::kHalf || tensor.scalar_type() == at::kBFloat16;
    return is_half && tensor.is_cuda() && at::autocast::is_autocast_enabled(at::kCUDA)
               ? tensor.to(at::kFloat)
               : tensor;
}

at::Tensor ending_at_bias(const at::Tensor &filter) {
    if (is_gpu_filter(filter)) return gpu_filter_ending_at_bias(filter);
    at::Tensor copy = filter.clone();
    conv_filter_end_at_bias(static_cast<conv_filter *>(copy.mutable_data_ptr()));
    return copy;
}

void check_input(const at::Tensor &input, const at::Tensor &filter) {
    const conv_shape &shape = shape_of(filter);
    TORCH_CHECK(input.is_cuda() == is_gpu_filter(filter),
                "a layer expected its input and its weights to be on the same device");
    TORCH_CHECK(input.dim() == 3 || input.dim() == 4,
                "a convolution expected an input of 3 or 4 axes, but got ", input.sizes());
    TORCH_CHECK(input.size(-3) == shape.in_channels, "a convolution expected ", shape.in_channels,
                " channels, but got the shape ", input.sizes());
    TORCH_CHECK(input.scalar_type() == at::kFloat, "a convolution expected float32, but got ",
                input.scalar_type());
    for (int64_t length : input.sizes())
        TORCH_CHECK(length <= INT_MAX / 2, "the shape ", input.sizes(), " is too large");
}

std::array<int64_t, 4> output_sizes(const at::Tensor &input, at::TensorList filters) {
    auto height = static_cast<int>(input.size(2));
    auto width = static_cast<int>(input.size(3));
    for (const at::Tensor &filter : filters) {
        height = conv_output_height(&shape_of(filter), height);
        width = conv_output_width(&shape_of(filter), width);
    }
    TORCH_CHECK(height > 0 && width > 0, "a layer's input, ", input.sizes(), ", is too small");
    return {input.size(0), shape_of(filters.back()).out_channels, height, width};
}

// The tensors are dense and channels-last.
conv_chain chain_between(const at::Tensor &input, at::TensorList filters,
                         const at::Tensor &output) {
    conv_chain chain{};
    for (const at::Tensor &filter : filters) chain.filters[chain.length++] = as_filter(filter);
    chain.input = input.const_data_ptr<float>();
    chain.batch = static_cast<int>(input.size(0));
    chain.height = static_cast<int>(input.size(2));
    chain.width = static_cast<int>(input.size(3));
    chain.output = output.mutable_data_ptr<float>();
    return chain;
}

void run_chain(conv_chain chain) {
    if (chain.batch == 0) return;
    chain.team = own_team();
    chain.band_bytes = band_bytes_per_thread * chain.team.threads;
    at::Tensor scratch = empty_bytes(conv_scratch_bytes(&chain));
    chain.scratch = scratch.mutable_data_ptr();
    conv_run(&chain);
}

// For a residual that the sum would be broadcast or promoted to.
at::Tensor add_apart(decltype(&convolve) layers, const at::Tensor &input, at::TensorList filters,
                     const at::Tensor &residual) {
    conv_activation activation = shape_of(filters.back()).activation;
    std::vector<at::Tensor> shortened = filters.vec();
    shortened.back() = ending_at_bias(filters.back());
    at::Tensor sum = layers(input, shortened, {}, false).add(residual);
    return activation.kind == ACT_CLAMP ? sum.clamp_(activation.a, activation.b) : sum;
}

at::Tensor convolve_pass_by_pass(at::Tensor values, at::TensorList filters,
                                 const std::optional<at::Tensor> &residual) {
    static const auto op = c10::Dispatcher::singleton()
                               .findSchemaOrThrow(conv_op_name, "")
                               .typed<decltype(convolve)>();
    for (size_t count; !filters.empty(); filters = filters.slice(count)) {
        count = filters.size() > 1 && is_one_pass(filters.slice(0, 2)) ? 2 : 1;
        values = op.call(values, filters.slice(0, count),
                         count == filters.size() ? residual : std::nullopt, false);
    }
    return values;
}

at::Tensor apply_linear(const at::Tensor &input, at::TensorList filters,
                        const std::optional<at::Tensor> &residual, bool /*is_output*/) {
    const conv_shape &shape = shape_of(filters.front());
    TORCH_CHECK(input.dim() > 0 && input.size(-1) == shape.in_channels, "a linear layer expected ",
                shape.in_channels, " features, but got the shape ", input.sizes());
    std::vector<int64_t> sizes = input.sizes().vec();
    sizes.back() = shape.out_channels;
    if (residual && !at::is_expandable_to(residual->sizes(), sizes))
        return add_apart(apply_linear, input, filters, *residual);
    int64_t rows = input.numel() / shape.in_channels;
    auto as_map = [&](const at::Tensor &tensor) {
        return tensor.reshape({rows > 0, std::max<int64_t>(rows, 1), 1, tensor.size(-1)})
            .permute({0, 3, 1, 2});
    };
    std::optional<at::Tensor> addend;
    if (residual) addend = as_map(residual->expand(sizes));
    return convolve(as_map(input), filters, addend).permute({0, 2, 3, 1}).reshape(sizes);
}

TORCH_LIBRARY(saccade, library) {
    library.def(
        "linear(Tensor input, Tensor[] filters, Tensor? residual, bool is_output) -> Tensor",
        apply_linear);
    library.def(
        "conv2d(Tensor input, Tensor[] filters, Tensor? residual, bool is_output) -> Tensor",
        convolve);
}

} // namespace

const conv_shape &shape_of(const at::Tensor &filter) {
    return is_gpu_filter(filter) ? as_gpu_filter(filter).shape
                                 : *conv_filter_shape(as_filter(filter));
}

at::Tensor convolve(const at::Tensor &given, at::TensorList filters,
                    const std::optional<at::Tensor> &given_residual, bool is_output) {
    if (is_watched() && !is_one_pass(filters))
        return convolve_pass_by_pass(given, filters, given_residual);
    at::Tensor input = widen(given);
    std::optional<at::Tensor> residual;
    if (given_residual) residual = widen(*given_residual);
    check_input(input, filters.front());
    bool batched = input.dim() == 4;
    at::Tensor maps = batched ? input : input.unsqueeze(0);
    std::array<int64_t, 4> sizes = output_sizes(maps, filters);
    if (residual &&
        (residual->scalar_type() != at::kFloat || residual->device() != input.device() ||
         residual->dim() > input.dim() || !at::is_expandable_to(residual->sizes(), sizes)))
        return add_apart(convolve, input, filters, *residual);

    at::Tensor output = at::empty(sizes, maps.options(), at::MemoryFormat::ChannelsLast);
    if (maps.is_cuda()) {
        convolve_on_gpu(maps, filters, residual ? residual->expand(sizes) : at::Tensor(), output);
        return batched ? output : output.squeeze(0);
    }
    at::Tensor dense = maps.contiguous(at::MemoryFormat::ChannelsLast);
    if (is_output && batched && deferred_outputs && !residual) {
        deferred_outputs->push_back({dense, output, filters.vec()});
        return output;
    }
    conv_chain chain = chain_between(dense, filters, output);
    at::Tensor addend;
    if (residual) {
        addend = residual->expand(sizes).contiguous(at::MemoryFormat::ChannelsLast);
        chain.residual = addend.const_data_ptr<float>();
    }
    run_chain(chain);
    return batched ? output : output.squeeze(0);
}

bool is_one_pass(at::TensorList filters) {
    if (filters.size() != 2) return filters.size() == 1;
    return is_gpu_filter(filters[0]) ? is_gpu_stem(filters[0], filters[1])
                                     : conv_is_stem(as_filter(filters[0]), as_filter(filters[1]));
}

void DeferredOutput::complete(const void *item_data, const uint8_t *wanted) const {
    conv_chain chain = chain_between(input, filters, output);
    for (int item = 0, items = chain.batch; item < items; item++) {
        if (chain.output == item_data) {
            chain.batch = 1;
            chain.wanted = wanted;
            return run_chain(chain);
        }
        chain.input += input.numel() / items;
        chain.output += output.numel() / items;
    }
}

Deferral::Deferral(std::vector<DeferredOutput> *list)
    : outer_(std::exchange(deferred_outputs, list)) {
}

Deferral::~Deferral() {
    deferred_outputs = outer_;
}

} // namespace saccade
