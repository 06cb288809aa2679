#include "runtime/torch/gpu/methods.hpp"

#include "runtime/torch/gpu/device.hpp"
#include "runtime/torch/gpu/filters.hpp"
#include "runtime/torch/gpu/libtorch_layers.hpp"
#include "runtime/torch/gpu/tensors.hpp"

#include <ATen/ops/empty_like.h>
#include <c10/core/InferenceMode.h>

#include <iomanip>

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

// A layer, an input for it, and the right output.
class LayerTrial {
public:
    LayerTrial(const Layer &layer, Size size, int64_t items) : layer_(layer) {
        const conv_shape &shape = layer.shape;
        input_ = test_pattern({items, shape.in_channels, size.height, size.width});
        if (shape.adds)
            residual_ =
                test_pattern({items, shape.out_channels, conv_output_height(&shape, size.height),
                              conv_output_width(&shape, size.width)});
        LibtorchLayer exact(layer, LibtorchLayer::exact);
        expected_ = exact(exact.prepare(input_), residual_);
        output_ = at::empty_like(expected_, at::MemoryFormat::ChannelsLast);
    }

    // A kernel takes another shape of tile for a small batch, so several are tried.
    double error_of(const at::Tensor &filter) const {
        double worst = 0;
        for (int64_t items = input_.size(0); items > 0; items /= 4) {
            auto part = [&](const at::Tensor &map) {
                return map.defined() ? map.narrow(0, 0, items) : map;
            };
            convolve_on_gpu(part(input_), filter, part(residual_), part(output_).fill_(NAN));
            double error = relative_difference(part(expected_), part(output_));
            worst = std::isnan(error) ? INFINITY : std::max(worst, error);
        }
        return worst;
    }

    double time_of(const at::Tensor &filter, bool is_in_chain) const {
        return best_of_repeats(
            [&] { convolve_on_gpu(input_, filter, residual_, output_, is_in_chain); });
    }

    double time_in_libtorch() const {
        LibtorchLayer served(layer_, LibtorchLayer::served);
        at::Tensor input = served.prepare(input_);
        at::Tensor residual = served.prepare(residual_);
        return best_of_repeats([&] { served(input, residual); });
    }

private:
    // Later launches hide behind the first, as they do in a whole network.
    static double best_of_repeats(const std::function<void()> &work) {
        constexpr int repeats = 3;
        return best_gpu_ms([&] {
                   for (int i = 0; i < repeats; i++) work();
               }) /
               repeats;
    }

    const Layer &layer_;
    at::Tensor input_, residual_, expected_, output_;
};

// float16 keeps 11 bits of each factor, and so does TF32, which is then the reference's too.
double layer_tolerance() {
    return gpu_precision() == PRECISION_FLOAT16 || allows_tf32() ? 5e-3 : 2e-4;
}

at::Tensor pack_layer(const Layer &layer, gpu_method method) {
    std::vector<at::Tensor> held;
    return pack_for_gpu(layer.shape, layer.weights(held), method);
}

struct TrialSetup {
    unsigned methods;
    Size size;
    int64_t items;
    bool follows_tiles; // so that its input is in the tiled kernel's layout already
    bool is_timed, has_free_size;
};

GpuVerdict judge(const Layer &layer, const TrialSetup &setup) {
    const gpu_kernels &kernels = *attached_gpu().kernels;
    c10::InferenceMode inference;
    LayerTrial trial(layer, setup.size, setup.items);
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
        at::Tensor filter = pack_layer(layer, method);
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

} // namespace

GpuMethodChooser::GpuMethodChooser(torch::jit::Graph &graph, torch::jit::Stack example,
                                   const engine_tuning &tuning, unsigned methods)
    : tuning_(tuning), methods_(methods), sizes_(graph, std::move(example), tuning) {
}

at::Tensor GpuMethodChooser::pack(const Layer &layer, at::TensorList earlier) {
    static auto &verdicts = *new Verdicts<GpuVerdict>; // a load may outlive the static destructors
    const conv_shape &shape = layer.shape;
    Size size = sizes_.of(layer);
    if (conv_output_height(&shape, size.height) < 1 || conv_output_width(&shape, size.width) < 1)
        return {};
    const gpu_filter *last = earlier.empty() ? nullptr : &as_gpu_filter(earlier.back());
    auto items = static_cast<int>(
        std::max(1.0, std::round(tuning_.timed_items / (sizes_.zoom * sizes_.zoom))));
    TrialSetup setup = {
        methods_,
        size,
        items,
        last && (last->method == GPU_TILED || attached_gpu().kernels->may_be_stem(&last->shape)),
        tuning_.is_timed,
        tuning_.free_pixels > 0};
    GpuVerdict verdict = verdicts.find(shape, size,
                                       {attached_gpu().ordinal, static_cast<int>(methods_), items,
                                        setup.follows_tiles, setup.has_free_size, layer.is_linear(),
                                        shape.adds, shape.activation.kind, shape.scales},
                                       [&] { return judge(layer, setup); });
    for (int method = 0; method < GPU_METHOD_COUNT; method++) {
        errors_[method] = std::max(errors_[method], verdict.errors[method]);
        if (!(verdict.suited >> method & 1)) continue;
        tried_[method]++;
        beaten_[method] += !verdict.method;
    }
    return verdict.method ? pack_layer(layer, *verdict.method) : at::Tensor();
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
