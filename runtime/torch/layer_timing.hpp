// What timing a layer needs on any device: its size, the cores, and a cache of earlier verdicts.
#pragma once

#include "runtime/torch/layers.hpp"

#include <map>
#include <mutex>
#include <unordered_map>

namespace saccade {

// Of a layer's input, for one item. A linear layer's rows are its height.
struct Size {
    int height, width;
};

class LayerSizes {
public:
    // Runs a copy of the graph on that stack, unless it is empty, to see each layer's input.
    LayerSizes(torch::jit::Graph &graph, torch::jit::Stack example, const engine_tuning &tuning);

    bool has_seen(const Layer &layer) const;
    // A usual size if it has not.
    Size of(const Layer &layer) const;

    double zoom = 1; // how much longer these sides are than the example's

private:
    std::unordered_map<const torch::jit::Node *, Size> sizes_;
};

class CpuReservation {
public:
    explicit CpuReservation(const engine_tuning &tuning) : tuning_(tuning) {
        tuning_.reserve_cpu(tuning_.context);
    }
    CpuReservation(const CpuReservation &) = delete;
    ~CpuReservation() {
        tuning_.release_cpu(tuning_.context);
    }

private:
    const engine_tuning &tuning_;
};

// What the process has timed, so that a reload keeps the same bits, and like layers are timed once.
template <typename Verdict> class Verdicts {
public:
    // The key is whatever else the verdict depends on.
    template <typename Judge>
    Verdict find(const conv_shape &shape, Size size, std::vector<int> key, const Judge &judge) {
        key.insert(key.end(), {size.height, size.width, shape.in_channels, shape.out_channels,
                               shape.depthwise, shape.pool});
        for (const conv_axis &axis : {shape.y, shape.x})
            key.insert(key.end(), {axis.size, axis.stride, axis.dilation, axis.padding});
        {
            std::scoped_lock lock(mutex_);
            if (auto found = known_.find(key); found != known_.end()) return found->second;
        }
        Verdict verdict = judge(); // which waits for the cores, and so must hold no lock
        std::scoped_lock lock(mutex_);
        if (known_.size() < most_kept) known_.emplace(key, verdict);
        return verdict;
    }

private:
    static constexpr size_t most_kept = 4096;
    std::mutex mutex_;
    std::map<std::vector<int>, Verdict> known_;
};

} // namespace saccade
