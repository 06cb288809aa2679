#include "runtime/torch/methods.hpp"

#include "runtime/torch/conv_op.hpp"
#include "runtime/torch/team.hpp"

#include <ATen/ops/conv2d.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/max_pool2d.h>
#include <c10/core/InferenceMode.h>

namespace saccade {
namespace {

using Clock = std::chrono::steady_clock;

constexpr double closest_rival = 1.35; // of the lowest estimate; a dearer method is not timed
constexpr double least_cycles = 1.5e6; // a shorter layer is not worth its timing
constexpr double most_timed_cycles = 5e6;
// A rival must win clearly, so that noise seldom decides. libtorch's layer also breaks a chain.
constexpr double own_handicap = 1.1, libtorch_handicap = 1.25;
constexpr int least_rounds = 2, most_rounds = 8;

struct Candidate {
    Method method;
    double estimate;
    at::Tensor filter;
    Clock::duration best = Clock::duration::max();
};

// The lowest estimate first. libtorch convolves directly, and so comes just after that method.
std::vector<Candidate> list_candidates(const conv_shape &shape, Size size,
                                       const engine_tuning &tuning) {
    std::vector<Candidate> candidates;
    for (int number = 0; number <= tuning.last_method; number++) {
        auto method = static_cast<conv_method>(number);
        if (!conv_method_suits(&shape, method)) continue;
        double estimate = conv_estimate(tuning.tier, &shape, method, size.height, size.width);
        candidates.push_back({method, estimate});
        if (candidates.size() == 1) candidates.push_back({std::nullopt, estimate});
    }
    std::ranges::stable_sort(candidates, {}, &Candidate::estimate);
    double limit = candidates[0].estimate * closest_rival;
    std::erase_if(candidates, [&](const Candidate &one) { return one.estimate > limit; });
    return candidates;
}

void run_in_libtorch(const Layer &layer, const at::Tensor &taps, const at::Tensor &input) {
    const conv_shape &shape = layer.shape;
    at::Tensor output = at::conv2d(
        input, taps, {}, {shape.y.stride, shape.x.stride}, {shape.y.padding, shape.x.padding},
        {shape.y.dilation, shape.x.dilation}, shape.depthwise ? shape.in_channels : 1);
    if (shape.adds) output.add_(output);
    if (shape.activation.kind != ACT_NONE) output.relu_();
    if (shape.pool) at::max_pool2d(output, 2);
}

double handicapped(const Candidate &candidate, const Candidate &favourite) {
    double handicap = &candidate == &favourite ? 1
                      : candidate.method       ? own_handicap
                                               : libtorch_handicap;
    return static_cast<double>(candidate.best.count()) * handicap;
}

// Best times, in turns. It goes on for as long as the favourite is behind.
Method race(const Layer &layer, Size size, std::vector<Candidate> &candidates) {
    const conv_shape &shape = layer.shape;
    auto ones = [](at::IntArrayRef sizes) {
        return at::empty(sizes, at::kFloat, at::MemoryFormat::ChannelsLast).fill_(1);
    };
    at::Tensor input = ones({1, shape.in_channels, size.height, size.width});
    at::Tensor taps = layer.taps.to(at::kFloat);
    std::optional<at::Tensor> residual;
    if (shape.adds)
        residual = ones({1, shape.out_channels, conv_output_height(&shape, size.height),
                         conv_output_width(&shape, size.width)});
    const Candidate *leader = nullptr;
    for (int round = 1; round <= most_rounds; round++) {
        for (Candidate &candidate : candidates) {
            Clock::time_point start = Clock::now();
            if (candidate.method)
                convolve(input, candidate.filter, residual);
            else
                run_in_libtorch(layer, taps, input);
            candidate.best = std::min(candidate.best, Clock::now() - start);
        }
        leader = &*std::ranges::min_element(
            candidates, {}, [&](const Candidate &one) { return handicapped(one, candidates[0]); });
        if (round >= least_rounds && leader == candidates.data()) break;
    }
    return leader->method;
}

// Only a strip of a large map is timed, of rows that every tile divides.
Size timed_part(const conv_shape &shape, Size size, double cycles) {
    constexpr int tile_rows = 12;
    int strips = std::max(1, static_cast<int>(size.height * most_timed_cycles / cycles) /
                                 (tile_rows * shape.y.stride));
    int rows = (strips * tile_rows - 1) * shape.y.stride + (shape.y.size - 1) * shape.y.dilation +
               1 - 2 * shape.y.padding;
    return {rows > 0 ? std::min(size.height, rows) : size.height, size.width};
}

} // namespace

at::Tensor pack_for_cpu(const Layer &layer, tier tier, conv_method method) {
    std::vector<at::Tensor> held;
    conv_weights weights = layer.weights(held);
    at::Tensor packed = empty_bytes(conv_filter_bytes(tier, &layer.shape, method));
    conv_filter_pack(packed.mutable_data_ptr(), tier, &layer.shape, method, &weights);
    return packed;
}

MethodChooser::MethodChooser(torch::jit::Graph &graph, torch::jit::Stack example,
                             const engine_tuning &tuning)
    : tuning_(tuning), sizes_(graph, std::move(example), tuning) {
}

Method MethodChooser::choose(const Layer &layer) {
    static auto &verdicts = *new Verdicts<Method>; // a load may outlive the static destructors
    Size size = sizes_.of(layer);
    std::vector<Candidate> candidates = list_candidates(layer.shape, size, tuning_);
    double cycles = candidates[0].estimate;
    if (!tuning_.is_timed || !sizes_.has_seen(layer) || candidates.size() == 1 ||
        cycles < least_cycles || layer.spreads())
        return candidates[0].method;
    return verdicts.find(layer.shape, size, {tuning_.last_method}, [&] {
        if (time_left_ <= Clock::duration::zero()) return candidates[0].method;
        for (Candidate &candidate : candidates)
            if (candidate.method)
                candidate.filter = pack_for_cpu(layer, tuning_.tier, *candidate.method);
        c10::InferenceMode inference;
        CpuReservation reservation(tuning_);
        Clock::time_point start = Clock::now();
        Method winner = race(layer, timed_part(layer.shape, size, cycles), candidates);
        time_left_ -= Clock::now() - start;
        return winner;
    });
}

} // namespace saccade
