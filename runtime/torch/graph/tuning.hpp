// Optimises a graph for the thread's device, whatever file it came from.
#pragma once

#include "runtime/torch/graph/interpreter.hpp"

#include <functional>

namespace saccade {

struct Tunable {
    // Fills an empty graph with the model, bound.
    std::function<void(::graph *graph)> make_graph;
    // Its parameters, for a batch of that many copies of the example.
    std::function<torch::jit::Stack(int items)> stack;
    int64_t max_rounds = INT64_MAX;
};

struct Tuned {
    std::unique_ptr<Interpreter> interpreter; // null if the plain model is as good
    int swapped = 0;                          // layers, for our kernels
};

Tuned tune_graph(const Tunable &model, const engine_tuning &tuning);

// One attempt. It begins with the model's graph, through which the example has run.
class Optimiser : public ::optimiser {
public:
    Optimiser(const Tunable &model, const engine_tuning &asked);
    // For optimiser_prepare alone.
    explicit Optimiser(std::shared_ptr<OwnedGraph> own);
    Optimiser(const Optimiser &) = delete;
    ~Optimiser();

    Tuned finish() const;

private:
    std::shared_ptr<OwnedGraph> owned_;
    int64_t max_rounds_ = INT64_MAX;
};

} // namespace saccade
