#include "runtime/torch/conv_op.hpp"

#include "runtime/torch/team.hpp"
#include "runtime/torch/watching.hpp"

#include <ATen/ExpandUtils.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/ops/empty.h>
#include <torch/library.h>

#include <climits>

namespace saccade {
namespace {

// Each thread's share of a band: enough rows for many tasks, and few enough to stay in L3.
constexpr size_t band_bytes_per_thread = size_t{2} << 20;

thread_local std::vector<DeferredOutput> *deferred_outputs = nullptr;

const conv_shape &shape_of(const at::Tensor &filter) {
    return *conv_filter_shape(as_filter(filter));
}

void check_input(const at::Tensor &input, const conv_shape &shape) {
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
at::Tensor add_apart(const at::Tensor &input, at::TensorList filters, const at::Tensor &residual) {
    conv_activation activation = shape_of(filters.back()).activation;
    std::vector<at::Tensor> shortened = filters.vec();
    shortened.back() = filters.back().clone();
    conv_filter_end_at_bias(static_cast<conv_filter *>(shortened.back().mutable_data_ptr()));
    at::Tensor sum = convolve(input, shortened).add(residual);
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

TORCH_LIBRARY(saccade, library) {
    library.def(
        "conv2d(Tensor input, Tensor[] filters, Tensor? residual, bool is_output) -> Tensor",
        convolve);
}

} // namespace

at::Tensor convolve(const at::Tensor &input, at::TensorList filters,
                    const std::optional<at::Tensor> &residual, bool is_output) {
    if (is_watched() && !is_one_pass(filters))
        return convolve_pass_by_pass(input, filters, residual);
    check_input(input, shape_of(filters.front()));
    bool batched = input.dim() == 4;
    at::Tensor dense =
        (batched ? input : input.unsqueeze(0)).contiguous(at::MemoryFormat::ChannelsLast);
    std::array<int64_t, 4> sizes = output_sizes(dense, filters);
    if (residual && (residual->scalar_type() != at::kFloat || residual->dim() > input.dim() ||
                     !at::is_expandable_to(residual->sizes(), sizes)))
        return add_apart(input, filters, *residual);

    at::Tensor output = at::empty(sizes, dense.options(), at::MemoryFormat::ChannelsLast);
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
    return filters.size() == 1 ||
           (filters.size() == 2 && conv_is_stem(as_filter(filters[0]), as_filter(filters[1])));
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
