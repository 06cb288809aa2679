// Runs a bound graph: its kernels itself, and any other node through libtorch.
#pragma once

#include "runtime/torch/graph/binding.hpp"

#include <mutex>

namespace saccade {

class Interpreter {
public:
    struct Options {
        int64_t max_rounds = INT64_MAX; // of all its loops together, in one run
        // Keep what follows from sizes alone for the next run, if that has the same sizes.
        bool reuses_sizes = false;
    };

    // The graph must not change while this is in use.
    Interpreter(std::shared_ptr<OwnedGraph> graph, Options options);
    Interpreter(const Interpreter &) = delete;
    ~Interpreter();

    // Any number of threads at once.
    c10::IValue run(torch::jit::Stack inputs) const;

    // Also gives each value the view of the tensor that it was.
    c10::IValue run_example(torch::jit::Stack inputs);

private:
    struct Step;
    struct Steps;
    class Run;
    friend void evaluate_node(::node *node);

    std::shared_ptr<OwnedGraph> graph_;
    Options options_;
    std::unique_ptr<Steps> body_;
    std::vector<const ::value *> written_constants_;

    mutable std::mutex mutex_;
    mutable std::shared_ptr<const torch::jit::Stack> from_sizes_; // those nodes' results, in order
};

// As graph_engine has it.
void evaluate_node(::node *node);

} // namespace saccade
