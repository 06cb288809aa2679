// Sends each launch to its kernel's stand-in.
#include "tests/cuda_sim/torch/kernels.hpp"

#include <c10/core/InferenceMode.h>

namespace {

at::Tensor declare_and_view(cudaStream_t stream, const void *address, at::IntArrayRef sizes,
                            at::ScalarType type, bool is_written) {
    sim_kernel_uses(stream, address, c10::multiply_integers(sizes) * c10::elementSize(type),
                    is_written);
    return at::from_blob(sim_host_address(address), sizes, type);
}

void run_stand_in(cudaStream_t stream, const void *argument) {
    using namespace simulated;
    const auto &call = *static_cast<const sim_call *>(argument);
    c10::InferenceMode no_gradients;
    c10::impl::ExcludeDispatchKeyGuard no_autocast(c10::autocast_dispatch_keyset);
#define GATHER_CASE(file, name, parts, ...)                                                        \
    if (call.kernel == KERNEL_##name) return gather(stream, call.gather, parts);
#define TILED_CASE(file, name, parts, ...)                                                         \
    if (call.kernel == KERNEL_##name) return tiled(stream, call.tiled, call.items, parts);
#define SUPPRESS_CASE(file, name, ...)                                                             \
    if (call.kernel == KERNEL_##name) return suppress_in_tiles(stream, call.suppress, call.items);
    GATHER_KERNELS(GATHER_CASE)
    TILED_KERNELS(TILED_CASE)
    SUPPRESS_KERNELS(SUPPRESS_CASE)
    switch (call.kernel) {
    case KERNEL_depthwise: return depthwise(stream, call.depthwise);
    case KERNEL_to_dense: return change_layout(stream, call.layout, 0);
    case KERNEL_to_blocked_f16: return change_layout(stream, call.layout, 1);
    case KERNEL_to_blocked_bf16: return change_layout(stream, call.layout, 2);
    case KERNEL_spread_along_rows:
    case KERNEL_blank_near_peaks:
    case KERNEL_maximize_along_rows:
    case KERNEL_mark_peaks:
        return suppress_along_axis(stream, call.suppress, call.items, call.kernel);
    case KERNEL_score_pixels: return score_pixels(stream, call.keypoints, call.items);
    case KERNEL_choose_peaks: return choose_peaks(stream, call.keypoints, call.items);
    case KERNEL_sample_descriptors: return sample_descriptors(stream, call.keypoints, call.items);
    case KERNEL_find_nearest: return sim_find_nearest(stream, &call.nearest);
    case KERNEL_image_pass: return sim_image_pass(stream, &call.image);
    default: sim_mistake("kernel %d has no stand-in", call.kernel);
    }
}

// The caller is C. Unlike the kernels, the stand-ins take memory from the host, and may find none.
cudaError_t dispatch_launch(cudaStream_t stream, const sim_call *call) {
    try {
        sim_run_kernel(stream, run_stand_in, call, sizeof *call);
        return cudaSuccess;
    } catch (const std::exception &failure) {
        fprintf(stderr, "a simulated kernel failed: %s\n", failure.what());
        return cudaErrorMemoryAllocation;
    }
}

__attribute__((constructor)) void offer_stand_ins() {
    sim_dispatch = dispatch_launch;
}

} // namespace

at::Tensor simulated::reads(cudaStream_t stream, const void *address, at::IntArrayRef sizes,
                            at::ScalarType type) {
    return declare_and_view(stream, address, sizes, type, false);
}

at::Tensor simulated::writes(cudaStream_t stream, void *address, at::IntArrayRef sizes,
                             at::ScalarType type) {
    return declare_and_view(stream, address, sizes, type, true);
}
