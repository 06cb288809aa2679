// Every operator on a simulated CUDA tensor. The CPU's kernel computes it on the memory behind the
// device address, while the simulated runtime checks the order of accesses and lets the time pass.
#include "tests/cuda_sim/torch/api.hpp"

#include <ATen/Context.h>
#include <ATen/EmptyTensor.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/ops/conv2d.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/from_blob.h>
#include <c10/util/ScopeExit.h>
#include <torch/library.h>

#include <algorithm>

namespace {

using c10::IValue;
using simulated::current_capture;
using simulated::current_stream;

constexpr c10::DispatchKeySet cuda_keys(c10::DispatchKey::CUDA);
constexpr c10::DispatchKeySet cpu_keys(c10::DispatchKey::CPU);

c10::Allocator *allocator_for(std::optional<at::Device> device) {
    if (device && device->has_index() && device->index() != sim_current_gpu())
        sim_mistake("a tensor was made on another thread's GPU");
    return c10::GetAllocator(at::kCUDA);
}

at::Tensor empty(at::IntArrayRef size, std::optional<at::ScalarType> type,
                 std::optional<at::Layout> /*layout*/, std::optional<at::Device> device,
                 std::optional<bool> /*pinned*/, std::optional<at::MemoryFormat> format) {
    return at::detail::empty_generic(size, allocator_for(device), cuda_keys,
                                     type.value_or(at::kFloat), format);
}

at::Tensor empty_strided(at::IntArrayRef size, at::IntArrayRef stride,
                         std::optional<at::ScalarType> type, std::optional<at::Layout> /*layout*/,
                         std::optional<at::Device> device, std::optional<bool> /*pinned*/) {
    return at::detail::empty_strided_generic(size, stride, allocator_for(device), cuda_keys,
                                             type.value_or(at::kFloat));
}

// Operators resize only what they are about to overwrite.
const at::Tensor &resize(const at::Tensor &self, at::IntArrayRef size,
                         std::optional<at::MemoryFormat> format) {
    if (self.sizes() == size) return self;
    at::Tensor made = empty(size, self.scalar_type(), {}, self.device(), {}, format);
    self.unsafeGetTensorImpl()->set_storage_keep_dtype(made.storage());
    self.unsafeGetTensorImpl()->set_sizes_and_strides(made.sizes(), made.strides(), 0);
    return self;
}

// A device tensor's bytes as the CPU sees them. Like a kernel, it does not keep them alive.
struct Operand {
    at::Tensor host;
    const void *address;
    size_t bytes;
    bool written;

    Operand(const at::Tensor &tensor, bool written)
        : address(tensor.const_data_ptr()),
          bytes(at::detail::computeStorageNbytes(tensor.sizes(), tensor.strides(),
                                                 tensor.itemsize())),
          written(written) {
        // An empty one may be an output that the operator resizes.
        host = bytes == 0 ? at::empty(tensor.sizes(), tensor.scalar_type())
                          : at::from_blob(sim_host_address(address), tensor.sizes(),
                                          tensor.strides(), tensor.scalar_type());
    }

    void declare() const {
        sim_kernel_uses(current_stream(), address, bytes, written);
    }
};

struct Kernel {
    c10::OperatorHandle op;
    torch::jit::Stack arguments; // on the host
    std::vector<Operand> operands;
    std::vector<std::pair<size_t, Operand>> fresh_results; // by position, where each is copied to

    bool is(std::string_view name) const {
        return op.schema().name() == name;
    }

    torch::jit::Stack compute() const {
        for (const Operand &operand : operands) operand.declare();
        torch::jit::Stack stack = arguments;
        try {
            op.callBoxed(stack);
        } catch (const c10::Error &fault) {
            std::string_view text = fault.what_without_backtrace();
            bool bad_index = text.find("index out of range") != text.npos ||
                             text.find("is out of bounds") != text.npos ||
                             text.find("out of DATA bounds") != text.npos;
            if (!bad_index) throw;
            sim_break(cudaErrorAssert);
            simulated::check_device();
        }
        return stack;
    }

    void store(const torch::jit::Stack &results) const {
        for (const auto &[position, target] : fresh_results) {
            target.declare();
            target.host.copy_(results[position].toTensor());
        }
    }
};

// One call of an operator, turned into a Kernel.
struct Call {
    Kernel kernel;
    std::vector<at::Tensor> originals; // of the operands
    bool crosses_the_bus = false;

    at::Tensor to_host(const at::Tensor &tensor, bool written) {
        if (!tensor.defined()) return tensor;
        if (tensor.is_cuda()) {
            originals.push_back(tensor);
            return kernel.operands.emplace_back(tensor, written).host;
        }
        bool may_cross = kernel.is("aten::copy_") || kernel.is("aten::index");
        TORCH_CHECK(may_cross || tensor.dim() == 0,
                    "Expected all tensors to be on the same device, but found cuda and cpu");
        crosses_the_bus = crosses_the_bus || may_cross;
        return tensor;
    }

    IValue to_host(const IValue &value, bool written) {
        if (value.isTensor()) return to_host(value.toTensor(), written);
        if (value.isDevice()) return at::Device(at::kCPU);
        if (!value.isList()) return value;
        c10::impl::GenericList list = value.toList().copy();
        for (size_t i = 0; i < list.size(); i++) list.set(i, to_host(list.get(i), written));
        return list;
    }

    IValue to_device(const IValue &result, size_t position) {
        if (!result.isTensor() || !result.toTensor().defined()) return result;
        const at::Tensor &host = result.toTensor();
        at::Tensor target;
        for (size_t i = 0; i < originals.size(); i++) {
            if (!host.is_same(kernel.operands[i].host)) continue;
            if (kernel.operands[i].bytes > 0) return originals[i];
            target = ::resize(originals[i], host.sizes(), {});
        }
        if (!target.defined() && kernel.is("aten::copy_")) return result;
        if (!target.defined())
            target = empty_strided(host.sizes(), host.strides(), host.scalar_type(), {}, {}, {});
        kernel.fresh_results.emplace_back(position, Operand(target, true));
        return target;
    }

    bool uses_a_mask() const {
        auto is_mask = [](const at::Tensor &tensor) { return tensor.scalar_type() == at::kBool; };
        return kernel.is("aten::index") && std::ranges::any_of(originals, is_mask);
    }

    bool must_wait() const {
        return crosses_the_bus || uses_a_mask() ||
               kernel.op.hasTag(at::Tag::data_dependent_output) ||
               (kernel.op.hasTag(at::Tag::dynamic_output_shape) && !kernel.is("aten::index"));
    }
};

bool only_describes_memory(const c10::FunctionSchema &schema) {
    const c10::AliasInfo *alias =
        schema.returns().empty() ? nullptr : schema.returns()[0].alias_info();
    return (alias && !alias->isWrite()) || schema.name() == "aten::set_";
}

// A traced convolution carries its own copy of these switches, which cuDNN obeys.
void check_cudnn_switches(const Kernel &kernel) {
    if (!kernel.is("aten::_convolution")) return;
    auto is_on = [&](const char *name) {
        return kernel.arguments.at(kernel.op.schema().argumentIndexWithName(name).value()).toBool();
    };
    if (is_on("benchmark")) sim_mistake("cuDNN would time its algorithms at each new shape");
    if (is_on("allow_tf32") != at::globalContext().allowTF32CuDNN())
        sim_mistake("a convolution's TF32 is not the process's");
}

// A capture runs nothing, but needs the results' shapes. So it computes, in no stream and no time,
// into the graphs' pool, where nothing lives between replays.
void record(Call &call, torch::jit::Stack &stack) {
    torch::jit::Stack results = call.kernel.arguments;
    call.kernel.op.callBoxed(results);
    torch::jit::drop(stack, call.kernel.arguments.size());
    for (size_t i = 0; i < results.size(); i++) stack.push_back(call.to_device(results[i], i));
    for (const auto &[position, target] : call.kernel.fresh_results)
        target.host.copy_(results[position].toTensor());
    current_capture()->steps.emplace_back(
        [kernel = call.kernel] { kernel.store(kernel.compute()); });
}

void launch(Call &call, torch::jit::Stack &stack) {
    if (sim_setting("SIM_OPERATORS", 0)) sim_note(call.kernel.op.schema().name().c_str());
    // Even if it throws, since the memory that it has declared waits for this kernel.
    auto time_passes = c10::make_scope_exit([] { sim_launch(current_stream(), 1, 0); });
    torch::jit::Stack results = call.kernel.compute();
    torch::jit::drop(stack, call.kernel.arguments.size());
    for (size_t i = 0; i < results.size(); i++) stack.push_back(call.to_device(results[i], i));
    call.kernel.store(results);
}

void run_operator(const c10::OperatorHandle &op, torch::jit::Stack *stack) {
    if (only_describes_memory(op.schema())) return op.redispatchBoxed(cpu_keys, stack);
    simulated::check_device();
    const auto &declared = op.schema().arguments();
    Call call{{op}};
    for (size_t i = 0; i < declared.size(); i++) {
        bool written = declared[i].alias_info() && declared[i].alias_info()->isWrite();
        call.kernel.arguments.push_back(
            call.to_host(torch::jit::peek(*stack, i, declared.size()), written));
    }
    check_cudnn_switches(call.kernel);
    if (call.must_wait()) {
        if (current_capture()) sim_mistake("a capture met a wait, which can break libtorch");
        TORCH_CHECK(c10::cuda::warning_state().mode == c10::cuda::SyncDebugMode::L_DISABLED,
                    "called a synchronizing CUDA operation");
    }

    (current_capture() ? record : launch)(call, *stack);
    if (call.must_wait()) sim_wait_for(current_stream());
    simulated::check_device();
}

// cuDNN's fused calls, which a CPU-only libtorch only declares.
at::Tensor fused_add_relu(const at::Tensor &input, const at::Tensor &weight,
                          const at::Tensor &residual, const std::optional<at::Scalar> & /*alpha*/,
                          const std::optional<at::Tensor> &bias, at::IntArrayRef stride,
                          at::IntArrayRef padding, at::IntArrayRef dilation, int64_t groups) {
    at::Tensor sums = at::conv2d(input, weight, bias, stride, padding, dilation, groups);
    for (const at::Tensor &map : {input, weight, residual.defined() ? residual : sums})
        if (map.scalar_type() != weight.scalar_type() ||
            !map.is_contiguous(at::MemoryFormat::ChannelsLast))
            sim_mistake("a fused convolution's tensors differ in type or layout");
    if (residual.defined() && residual.sizes() != sums.sizes())
        sim_mistake("cuDNN broadcasts no residual");
    return (residual.defined() ? sums.add_(residual) : sums).relu_();
}

at::Tensor fused_relu(const at::Tensor &input, const at::Tensor &weight,
                      const std::optional<at::Tensor> &bias, at::IntArrayRef stride,
                      at::IntArrayRef padding, at::IntArrayRef dilation, int64_t groups) {
    return fused_add_relu(input, weight, {}, {}, bias, stride, padding, dilation, groups);
}

} // namespace

TORCH_LIBRARY_IMPL(aten, CPU, library) {
    library.impl("cudnn_convolution_relu", fused_relu);
    library.impl("cudnn_convolution_add_relu", fused_add_relu);
}

TORCH_LIBRARY_IMPL(_, CUDA, library) {
    library.fallback(torch::CppFunction::makeFromBoxedFunction<run_operator>());
}

TORCH_LIBRARY_IMPL(aten, CUDA, library) {
    library.impl("empty.memory_format", empty);
    library.impl("empty_strided", empty_strided);
    library.impl("resize_", resize);
    // libtorch's own versions of these look for code that only its CUDA half has.
    for (const char *name : {"copy_", "convolution", "_convolution", "index.Tensor"})
        library.impl(name, torch::CppFunction::makeFromBoxedFunction<run_operator>());
}
