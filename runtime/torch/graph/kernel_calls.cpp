#include "runtime/torch/graph/kernel_calls.hpp"

#include "runtime/torch/deferral.hpp"
#include "runtime/torch/gpu/device.hpp"
#include "runtime/torch/gpu/tensors.hpp"
#include "runtime/torch/team.hpp"
#include "runtime/torch/watching.hpp"

#include <ATen/EmptyTensor.h>
#include <ATen/autocast_mode.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/empty_strided.h>

namespace saccade {
namespace {

constexpr int64_t longest_axis = 1 << 29;

class KernelCall : public kernel_call {
public:
    KernelCall() : kernel_call{}, device_(attached_device()) {
        team = own_team();
        stream = device_.is_cuda() ? current_stream() : nullptr;
        fail = throw_failure;
        scratch = [](kernel_call *call, size_t bytes) {
            KernelCall &own = *static_cast<KernelCall *>(call);
            return own.held_
                .emplace_back(own.device_.is_cpu() ? empty_bytes(bytes) : gpu_bytes(bytes))
                .mutable_data_ptr();
        };
        copy = [](kernel_call *call, const ::view *from, const ::view *to) {
            at::Device device = static_cast<KernelCall *>(call)->device_;
            if (device.is_cpu()) return copy_view(*from, *to);
            tensor_of(*to, device).copy_(tensor_of(*from, device));
        };
    }

    bool take_inputs(const torch::jit::Stack &stack) {
        numbers_.reserve(stack.size()); // since views point into it
        for (const c10::IValue &input : stack)
            if (!take_input(input)) return false;
        inputs = views_.data();
        input_count = static_cast<int>(views_.size());
        return true;
    }

    // Leaves the result's view with the strides and the data that it has been given.
    at::Tensor allocate(int index, const placement *place, Slots &slots) {
        ::view &result = results[index];
        at::IntArrayRef shape(result.shape, result.rank);
        at::IntArrayRef strides(result.strides, result.rank);
        at::Tensor tensor = place ? find_place(result, *place, slots) : at::Tensor();
        if (!tensor.defined())
            tensor = device_.is_cpu()
                         ? at::Tensor(at::detail::empty_strided_cpu(shape, strides, at::kFloat))
                         : at::empty_strided(shape, strides, floats());
        result = view_of(tensor);
        return tensor;
    }

    void allow_deferral(const std::shared_ptr<const void> &owner, const at::Tensor &output) {
        owner_ = owner;
        held_.push_back(output);
        defer = [](kernel_call *call, const conv_chain *chain) {
            KernelCall &own = *static_cast<KernelCall *>(call);
            defer_output({*chain,
                          own.results[0].strides[0],
                          own.owner_,
                          {own.held_.begin(), own.held_.end()}});
        };
    }

private:
    at::TensorOptions floats() const {
        return at::device(device_).dtype(at::kFloat);
    }

    bool take_number(const c10::Scalar &number) {
        if (number.isComplex()) return false;
        views_.push_back(
            {.type = SCALAR_FLOAT64, .data = &numbers_.emplace_back(number.toDouble())});
        return true;
    }

    bool take_input(const c10::IValue &input) {
        if (input.isNone()) views_.push_back({});
        if (!input.isTensor())
            return input.isNone() || (input.isScalar() && take_number(input.toScalar()));
        at::Tensor tensor = input.toTensor();
        if (!has_view(tensor)) return false;
        at::ScalarType type = tensor.scalar_type();
        if (tensor.is_cpu() && tensor.dim() == 0 && type != at::kFloat)
            return take_number(tensor.item());
        // Under autocast, libtorch's layers give halves.
        if ((type == at::kHalf || type == at::kBFloat16) && tensor.is_cuda() &&
            at::autocast::is_autocast_enabled(at::kCUDA))
            tensor = tensor.to(at::kFloat);
        if (tensor.scalar_type() != at::kFloat || tensor.device() != device_ ||
            std::ranges::any_of(tensor.sizes(),
                                [](int64_t length) { return !length || length > longest_axis; }))
            return false;
        views_.push_back(view_of(held_.emplace_back(std::move(tensor))));
        return true;
    }

    at::Tensor find_place(const ::view &result, const placement &place, Slots &slots) const {
        if (result.rank != 4 || result.shape[1] != place.channels ||
            view_pixel_stride(&result) != place.channels)
            return {};
        std::array<int64_t, 4> sizes = {result.shape[0], place.whole_channels, result.shape[2],
                                        result.shape[3]};
        c10::IValue &whole = slots[place.whole->id];
        if (whole.isNone()) whole = at::empty(sizes, floats(), at::MemoryFormat::ChannelsLast);
        const at::Tensor &map = whole.toTensor();
        if (map.sizes() != at::IntArrayRef(sizes)) return {};
        return map.as_strided({result.shape, 4}, map.strides(), place.first_channel);
    }

    at::Device device_;
    c10::SmallVector<::view, 4> views_;
    c10::SmallVector<double, 4> numbers_;
    c10::SmallVector<at::Tensor, 8> held_;
    std::shared_ptr<const void> owner_;
};

operator_call describe_kernel(const ::kernel *kernel, const kernel_call &call, int result_count) {
    operator_call described = {.kernel = KERNEL_SACCADE};
    set_text(described.name, kernel->name);
    if (call.input_count)
        set_text(described.inputs,
                 c10::str(at::IntArrayRef(call.inputs->shape, call.inputs->rank)));
    for (auto views :
         {std::span(call.inputs, call.input_count), std::span(call.results, result_count)})
        for (const ::view &view : views)
            described.bytes +=
                static_cast<double>(view_count(&view) * (view.type == SCALAR_FLOAT32) * 4);
    if (kernel->describe) kernel->describe(kernel, &call, &described);
    return described;
}

} // namespace

bool run_kernel(const ::node *node, torch::jit::Stack &stack, Slots &slots,
                const std::shared_ptr<const void> &owner) {
    const ::kernel *kernel = node->kernel;
    KernelCall call;
    if ((kernel->is_shown_in_parts && is_watched()) || !call.take_inputs(stack) ||
        !kernel->shape(kernel, &call))
        return false;
    auto run = [&] {
        stack.clear();
        for (int i = 0; i < node->results.count; i++)
            stack.emplace_back(call.allocate(i, node->results.items[i]->placement, slots));
        if (kernel->is_only_returned && may_defer() && attached_device().is_cpu())
            call.allow_deferral(owner, stack[0].toTensor());
        kernel->run(kernel, &call);
    };
    if (is_watched())
        watch_kernel(describe_kernel(kernel, call, node->results.count), run);
    else
        run();
    return true;
}

void copy_view(const ::view &from, const ::view &to) {
    copy_floats(tier_best(), to.rank, to.shape, static_cast<const float *>(from.data), from.strides,
                static_cast<float *>(to.data), to.strides, own_team());
}

} // namespace saccade
