#include "runtime/torch/watching.hpp"

#include "runtime/torch/gpu/device.hpp"
#include "runtime/torch/gpu/libtorch_layers.hpp"
#include "runtime/torch/transposed.hpp"

#include <ATen/ops/ones.h>
#include <ATen/record_function.h>
#include <c10/core/InferenceMode.h>
#include <c10/util/ScopeExit.h>

namespace saccade {
namespace {

using Values = c10::ArrayRef<const c10::IValue>;

// An operator between its start and its end, by when libtorch has let go of the inputs.
struct Running final : at::ObserverContext {
    operator_call call = {};
    double flops_per_output = 0;
    double inner_flops = 0; // which count if it has none of its own
    Running *caller = nullptr;
};

thread_local const operator_watcher *watcher = nullptr;
thread_local at::CallbackHandle callback = at::INVALID_CALLBACK_HANDLE;
thread_local Running *innermost = nullptr;
thread_local bool describing = false; // or running a kernel; either may call an operator

// The interpreter hands over its whole stack, with the operator's own values on top.
Values top_values(const c10::IValue *stack, size_t size, size_t own) {
    own = std::min(own, size);
    return Values(stack + size - own, own);
}

std::vector<at::Tensor> tensors_in(Values values) {
    std::vector<at::Tensor> tensors;
    for (const c10::IValue &value : values) {
        if (value.isTensor()) tensors.push_back(value.toTensor());
        if (value.isTensorList())
            for (const at::Tensor &member : value.toTensorVector()) tensors.push_back(member);
    }
    std::erase_if(tensors, [](const at::Tensor &tensor) {
        return !tensor.defined() || tensor.layout() != at::kStrided || tensor.is_nested();
    });
    return tensors;
}

double count_of(const at::Tensor &tensor) {
    return static_cast<double>(tensor.numel());
}

double length_of(const at::Tensor &tensor, int64_t from_end) {
    return tensor.dim() < from_end ? 0 : static_cast<double>(tensor.size(-from_end));
}

double bytes_in(const std::vector<at::Tensor> &tensors) {
    double bytes = 0;
    for (const at::Tensor &tensor : tensors) bytes += static_cast<double>(tensor.nbytes());
    return bytes;
}

bool is_among(std::string_view name, std::initializer_list<std::string_view> names) {
    return std::ranges::find(names, name) != names.end();
}

// A trace records every kind under one name.
void describe_convolution(Running &running, const at::Tensor &input, const at::Tensor &weight,
                          bool transposed) {
    set_text(running.call.name,
             c10::str(transposed ? "conv_transpose" : "conv", weight.dim() - 2, "d"));
    if (weight.dim() < 3 || weight.numel() == 0) return;
    double taps = count_of(weight) / static_cast<double>(weight.size(0));
    if (transposed)
        running.call.flops = 2 * count_of(input) * taps;
    else
        running.flops_per_output = 2 * taps;
}

void describe_work(Running &running, std::string_view name, Values inputs,
                   const std::vector<at::Tensor> &tensors) {
    if (name.starts_with("saccade::") && name != transposed_op_name && name != cudnn_op_name) {
        set_text(running.call.name, name.substr(name.rfind(':') + 1));
        running.call.kernel = KERNEL_SACCADE;
    }
    if (tensors.size() < 2) return;
    if (name == transposed_op_name) {
        describe_convolution(running, tensors[0], tensors[1], true);
        running.call.kernel = transposed_kernel(inputs);
    } else if (is_among(name, {"_convolution", "convolution"})) {
        describe_convolution(running, tensors[0], tensors[1], inputs[6].toBool());
    } else if (is_among(name, {"conv1d", "conv2d", "conv3d", "_convolution_mode", cudnn_op_name})) {
        describe_convolution(running, tensors[0], tensors[1], false);
    } else if (is_among(name, {"linear", "matmul", "mm", "bmm"})) {
        running.flops_per_output = 2 * length_of(tensors[0], 1);
    } else if (is_among(name, {"addmm", "baddbmm", "_addmm_activation"})) {
        running.flops_per_output = 2 * length_of(tensors[1], 1);
    } else if (name == "scaled_dot_product_attention") {
        running.call.flops = 4 * count_of(tensors[0]) * length_of(tensors[1], 2);
    }
}

void describe_inputs(operator_call &call, const std::vector<at::Tensor> &tensors) {
    constexpr size_t most_shown = 2;
    std::string shapes;
    for (size_t i = 0; i < std::min(tensors.size(), most_shown); i++)
        shapes += c10::str(i ? ", " : "", tensors[i].sizes());
    set_text(call.inputs, shapes);
    call.bytes = bytes_in(tensors);
    if (tensors.empty()) return;
    const at::Tensor &first = tensors[0];
    call.strided = !first.is_contiguous() && !first.is_contiguous(at::MemoryFormat::ChannelsLast);
    call.doubles = first.scalar_type() == at::kDouble;
}

std::unique_ptr<at::ObserverContext> on_start(const at::RecordFunction &function) {
    if (describing || !watcher) return nullptr;
    std::string_view name = function.name();
    if (name.starts_with("aten::")) name.remove_prefix(std::size("aten::") - 1);
    auto running = std::make_unique<Running>();
    Values inputs =
        top_values(function.inputs().data(), function.inputs().size(), function.num_inputs());
    std::vector<at::Tensor> tensors = tensors_in(inputs);
    {
        describing = true;
        auto described = c10::make_scope_exit([] { describing = false; });
        set_text(running->call.name, name);
        describe_inputs(running->call, tensors);
        describe_work(*running, name, inputs, tensors);
    }
    running->caller = std::exchange(innermost, running.get());
    if (!running->caller) watcher->begin(watcher->context, &running->call);
    return running;
}

void on_end(const at::RecordFunction &function, at::ObserverContext *context) {
    if (!context) return;
    Running &running = *static_cast<Running *>(context);
    operator_call &call = running.call;
    innermost = running.caller;
    std::vector<at::Tensor> outputs = tensors_in(
        top_values(function.outputs().data(), function.outputs().size(), function.num_outputs()));
    call.bytes += bytes_in(outputs);
    if (!outputs.empty()) call.flops += running.flops_per_output * count_of(outputs[0]);
    if (call.flops == 0) call.flops = running.inner_flops;
    if (running.caller)
        running.caller->inner_flops += call.flops;
    else
        watcher->end(watcher->context, &call);
}

} // namespace

void watch_operators(const operator_watcher *next) {
    if (watcher) at::removeCallback(callback);
    watcher = next;
    if (!watcher) return;
    callback = at::addThreadLocalCallback(at::RecordFunctionCallback(on_start, on_end)
                                              .needsInputs(true)
                                              .needsOutputs(true)
                                              .scopes({at::RecordScope::FUNCTION}));
}

bool is_watched() {
    return watcher != nullptr;
}

void watch_kernel(const operator_call &call, const std::function<void()> &run) {
    watcher->begin(watcher->context, &call);
    describing = true;
    auto end = c10::make_scope_exit([&] {
        describing = false;
        watcher->end(watcher->context, &call);
    });
    run();
}

void exercise_device(int64_t side, int64_t bytes) {
    c10::InferenceMode inference;
    enter_device(true);
    at::Tensor square = at::ones({side, side}, attached_device());
    square.mm(square);
    at::Tensor source = at::ones({bytes / 4}, attached_device());
    at::ones(source.sizes(), attached_device()).copy_(source);
}

} // namespace saccade
