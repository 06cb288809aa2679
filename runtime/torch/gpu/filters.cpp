#include "runtime/torch/gpu/filters.hpp"

#include "runtime/torch/gpu/device.hpp"
#include "runtime/torch/gpu/tensors.hpp"
#include "runtime/torch/team.hpp"

#include <ATen/ops/from_blob.h>

namespace saccade {
namespace {

// The CPU's filters are of unsigned bytes.
constexpr at::ScalarType gpu_filter_type = at::kChar;

at::Tensor hold_filter(const gpu_filter &filter, const at::Tensor &keeps_weights) {
    auto own = std::make_shared<gpu_filter>(filter);
    return at::from_blob(
        own.get(), {sizeof filter}, [own, keeps_weights](void * /*data*/) {},
        at::dtype(gpu_filter_type));
}

} // namespace

at::Tensor pack_for_gpu(const conv_shape &shape, const conv_weights &weights, gpu_method method) {
    const gpu_kernels &kernels = *attached_gpu().kernels;
    gpu_filter filter = {shape, method,
                         gpu_precision() == PRECISION_FLOAT16 ? GPU_FLOAT16 : GPU_TWO_BFLOAT16};
    at::Tensor on_host = empty_bytes(kernels.filter_bytes(&filter));
    kernels.filter_pack(&filter, &weights, on_host.mutable_data_ptr());
    at::Tensor on_gpu = on_host.to(attached_device());
    filter.packed = on_gpu.const_data_ptr();
    return hold_filter(filter, on_gpu);
}

bool is_gpu_filter(const at::Tensor &filter) {
    return filter.scalar_type() == gpu_filter_type;
}

const gpu_filter &as_gpu_filter(const at::Tensor &filter) {
    return *static_cast<const gpu_filter *>(filter.const_data_ptr());
}

at::Tensor gpu_filter_ending_at_bias(const at::Tensor &filter) {
    gpu_filter shortened = as_gpu_filter(filter);
    shortened.shape.adds = false; // and so it neither scales nor pools
    shortened.shape.activation.kind = ACT_NONE;
    return hold_filter(shortened, filter);
}

bool is_gpu_stem(const at::Tensor &first, const at::Tensor &second) {
    return attached_gpu().kernels->may_be_stem(&as_gpu_filter(first).shape) &&
           as_gpu_filter(second).method == GPU_TILED;
}

void convolve_on_gpu(const at::Tensor &input, at::TensorList filters, const at::Tensor &residual,
                     const at::Tensor &output, bool is_timing) {
    if (output.numel() == 0) return;
    const gpu_kernels &kernels = *attached_gpu().kernels;
    gpu_chain chain = {.input = input.const_data_ptr<float>(),
                       .batch = static_cast<int>(input.size(0)),
                       .height = static_cast<int>(input.size(2)),
                       .width = static_cast<int>(input.size(3)),
                       .output = output.mutable_data_ptr<float>(),
                       .is_timing = is_timing};
    for (const at::Tensor &filter : filters) chain.filters[chain.length++] = as_gpu_filter(filter);
    std::ranges::copy(input.strides(), chain.input_strides);
    at::Tensor addend = residual.defined() ? dense_for_kernels(residual) : residual;
    if (addend.defined()) chain.residual = addend.const_data_ptr<float>();
    at::Tensor scratch = gpu_bytes(kernels.chain_scratch_bytes(&chain));
    chain.scratch = scratch.mutable_data_ptr();
    error error;
    check_launch(kernels.convolve(current_stream(), &chain, &error), error);
}

} // namespace saccade
