#include "runtime/torch/gpu/methods.hpp"

#include "runtime/torch/gpu/device.hpp"
#include "runtime/torch/gpu/libtorch_layers.hpp"
#include "runtime/torch/gpu/tensors.hpp"
#include "runtime/torch/team.hpp"

#include <ATen/ops/empty_like.h>

#include <iomanip>
#include <map>
#include <mutex>

namespace saccade {
namespace {

constexpr std::array<const char *, GPU_METHOD_COUNT> method_names = {"gather", "depthwise",
                                                                     "tiled"};

// A rival must win clearly, so that noise seldom decides. libtorch's layer also breaks a chain, and
// has its input and output converted.
constexpr double gather_handicap = 1.05, libtorch_margin = 1.25;
// Where requests have sizes of their own, cuDNN takes milliseconds to plan a layer for each.
constexpr double planning_ms = 0.05;

struct GpuVerdict {
    std::optional<gpu_method> method;
    unsigned suited = 0; // a set
    std::array<double, GPU_METHOD_COUNT> errors{};
};

// The tensor holds its weights.
std::pair<gpu_filter, at::Tensor> pack_layer(const ::layer &layer, gpu_method method) {
    const gpu_kernels &kernels = *attached_gpu().kernels;
    gpu_filter filter = {layer.shape, method,
                         gpu_precision() == PRECISION_FLOAT16 ? GPU_FLOAT16 : GPU_TWO_BFLOAT16};
    at::Tensor on_host = empty_bytes(kernels.filter_bytes(&filter));
    kernels.filter_pack(&filter, &layer.weights, on_host.mutable_data_ptr());
    at::Tensor on_gpu = on_host.to(attached_device());
    filter.packed = on_gpu.const_data_ptr();
    return {filter, on_gpu};
}

// A layer, an input for it, and the right output.
class LayerTrial {
public:
    LayerTrial(const ::layer &layer, int64_t items) : layer_(layer) {
        const conv_shape &shape = layer.shape;
        input_ = test_pattern({items, shape.in_channels, layer.height, layer.width});
        if (shape.adds)
            residual_ =
                test_pattern({items, shape.out_channels, conv_output_height(&shape, layer.height),
                              conv_output_width(&shape, layer.width)});
        LibtorchLayer exact(layer, LibtorchLayer::exact);
        expected_ = exact(exact.prepare(input_), residual_);
        output_ = at::empty_like(expected_, at::MemoryFormat::ChannelsLast);
    }

    // A kernel takes another shape of tile for a small batch, so several are tried.
    double error_of(const gpu_filter &filter) const {
        double worst = 0;
        for (int64_t items = input_.size(0); items > 0; items /= 4) {
            output_.fill_(NAN);
            convolve(filter, items, false);
            double error =
                relative_difference(expected_.narrow(0, 0, items), output_.narrow(0, 0, items));
            worst = std::isnan(error) ? INFINITY : std::max(worst, error);
        }
        return worst;
    }

    double time_of(const gpu_filter &filter, bool is_in_chain) const {
        return best_of_repeats([&] { convolve(filter, input_.size(0), is_in_chain); });
    }

    double time_in_libtorch() const {
        LibtorchLayer served(layer_, LibtorchLayer::served);
        at::Tensor input = served.prepare(input_);
        at::Tensor residual = served.prepare(residual_);
        return best_of_repeats([&] { served(input, residual); });
    }

private:
    void convolve(const gpu_filter &filter, int64_t items, bool is_timing) const {
        const gpu_kernels &kernels = *attached_gpu().kernels;
        gpu_chain chain = {.filters = {filter},
                           .length = 1,
                           .input = input_.const_data_ptr<float>(),
                           .batch = static_cast<int>(items),
                           .height = layer_.height,
                           .width = layer_.width,
                           .output = output_.mutable_data_ptr<float>(),
                           .residual =
                               residual_.defined() ? residual_.const_data_ptr<float>() : nullptr,
                           .is_timing = is_timing};
        std::ranges::copy(input_.strides(), chain.input_strides);
        at::Tensor scratch = gpu_bytes(kernels.chain_scratch_bytes(&chain));
        chain.scratch = scratch.mutable_data_ptr();
        error error;
        check_launch(kernels.convolve(current_stream(), &chain, &error), error);
    }

    // Later launches hide behind the first, as they do in a whole network.
    static double best_of_repeats(const std::function<void()> &work) {
        constexpr int repeats = 3;
        return best_gpu_ms([&] {
                   for (int i = 0; i < repeats; i++) work();
               }) /
               repeats;
    }

    const ::layer &layer_;
    at::Tensor input_, residual_, expected_, output_;
};

// float16 keeps 11 bits of each factor, and so does TF32, which is then the reference's too.
double layer_tolerance() {
    return gpu_precision() == PRECISION_FLOAT16 || allows_tf32() ? 5e-3 : 2e-4;
}

struct TrialSetup {
    unsigned methods;
    int items;
    bool follows_tiles; // so that its input is in the tiled kernel's layout already
    bool is_timed, has_free_size;
};

GpuVerdict judge(const ::layer &layer, const TrialSetup &setup) {
    const gpu_kernels &kernels = *attached_gpu().kernels;
    LayerTrial trial(layer, setup.items);
    // A stem's own time says nothing, since it is computed inside the next layer.
    bool is_stem = kernels.may_be_stem(&layer.shape);
    bool is_timed = setup.is_timed && !is_stem;
    GpuVerdict verdict;
    double best_ms = INFINITY;
    for (gpu_method method : {GPU_TILED, GPU_GATHER, GPU_DEPTHWISE}) {
        if (!(setup.methods >> method & 1) || !kernels.method_suits(&layer.shape, method) ||
            (is_stem && method == GPU_TILED))
            continue;
        verdict.suited |= 1U << method;
        auto [filter, weights] = pack_layer(layer, method);
        if (double error = trial.error_of(filter); error > layer_tolerance()) {
            verdict.errors[method] = error;
            continue;
        }
        double ms =
            is_timed ? trial.time_of(filter, method == GPU_TILED && setup.follows_tiles) : 0;
        if (verdict.method && ms * gather_handicap >= best_ms) continue;
        verdict.method = method;
        best_ms = ms;
    }
    if (is_timed && verdict.method &&
        trial.time_in_libtorch() * libtorch_margin + (setup.has_free_size ? planning_ms : 0) <
            best_ms)
        verdict.method.reset();
    return verdict;
}

// What the process has timed is kept, so that a reload keeps the same bits, and like layers are
// timed once.
GpuVerdict judge_once(const ::layer &layer, const TrialSetup &setup) {
    constexpr size_t most_kept = 4096;
    // A load may outlive the static destructors.
    static auto &verdicts = *new std::map<std::vector<int>, GpuVerdict>;
    static std::mutex mutex;
    std::vector<int> key(LAYER_KEY_INTS);
    layer_key(&layer, key.data());
    key.insert(key.end(), {attached_gpu().ordinal, static_cast<int>(setup.methods), setup.items,
                           setup.follows_tiles, setup.has_free_size});
    std::unique_lock lock(mutex);
    if (auto found = verdicts.find(key); found != verdicts.end()) return found->second;
    lock.unlock();
    GpuVerdict verdict = judge(layer, setup);
    lock.lock();
    if (verdicts.size() < most_kept) verdicts.emplace(key, verdict);
    return verdict;
}

bool gpu_supports(const conv_shape *shape) {
    return conv_supported(shape) && attached_gpu().kernels->method_suits(
                                        shape, shape->depthwise ? GPU_DEPTHWISE : GPU_GATHER);
}

} // namespace

GpuMethodChooser::GpuMethodChooser(const engine_tuning &tuning, unsigned methods)
    : tuning_(tuning), methods_(methods) {
}

layer_device GpuMethodChooser::device() {
    auto pack = [](::optimiser *optimiser, const ::layer *layer, const ::filter *before,
                   ::filter *filter) {
        return static_cast<GpuMethodChooser *>(optimiser->layers->context)
            ->pack(*optimiser, *layer, before, *filter);
    };
    return {gpu_supports, pack, this};
}

bool GpuMethodChooser::pack(::optimiser &optimiser, const ::layer &layer, const ::filter *before,
                            ::filter &filter) {
    if (conv_output_height(&layer.shape, layer.height) < 1 ||
        conv_output_width(&layer.shape, layer.width) < 1)
        return false;
    auto items = static_cast<int>(
        std::max(1.0, std::round(tuning_.timed_items / (optimiser.zoom * optimiser.zoom))));
    bool follows_tiles = before && (before->on_gpu.method == GPU_TILED ||
                                    optimiser.gpu->may_be_stem(&before->shape));
    GpuVerdict verdict = judge_once(
        layer, {methods_, items, follows_tiles, tuning_.is_timed, tuning_.free_pixels > 0});
    for (int method = 0; method < GPU_METHOD_COUNT; method++) {
        errors_[method] = std::max(errors_[method], verdict.errors[method]);
        if (!(verdict.suited >> method & 1)) continue;
        tried_[method]++;
        beaten_[method] += !verdict.method;
    }
    if (verdict.method)
        filter.on_gpu = keep(optimiser.graph->arena, pack_layer(layer, *verdict.method))->first;
    return verdict.method.has_value();
}

unsigned GpuMethodChooser::note_wrong_methods() const {
    unsigned wrong = 0;
    for (int method = 0; method < GPU_METHOD_COUNT; method++) {
        if (errors_[method] == 0) continue;
        wrong |= 1U << method;
        note(tuning_, "the ", method_names[method], " kernel is off on ", attached_gpu().name,
             ", because with it a layer's output changes by ", std::setprecision(2),
             errors_[method], " of its largest value");
    }
    return wrong;
}

void GpuMethodChooser::note_slower_methods() const {
    for (int method = 0; method < GPU_METHOD_COUNT; method++)
        if (beaten_[method] > 0)
            note(tuning_, "the ", method_names[method], " kernel is off on ", attached_gpu().name,
                 " for ", beaten_[method], " of ", tried_[method],
                 " layers, because libtorch is faster there");
}

} // namespace saccade
