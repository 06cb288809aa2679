// A request's number may set how often a loop turns, or how long a list is. Neither takes memory
// from the pool, so nothing else would bound them.
#pragma once

#include "runtime/torch/graph.hpp"

namespace saccade {

// Makes the loops and lists that follow from those inputs of the graph count their steps.
void count_steps(torch::jit::Graph &graph, const Marks &numbers);

// For this thread's next run. Without a request's numbers, the model's own may be anything.
void reset_steps(bool is_limited);

} // namespace saccade
