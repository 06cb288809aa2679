// Learns how a model treats its batch, by running one item in batches of several sizes.
#pragma once

#include "runtime/torch/layout.hpp"
#include "runtime/torch/network.hpp"

namespace saccade {

struct BatchProbe {
    Layout layout;
    bool final = true; // false if memory ran short, so that the layout is a guess
};

// Uses copies of the batch's first item. Throws what the model throws for that item, or BadModel.
BatchProbe probe_batch_axes(Network &network, const Arguments &batch);

// The same on noise of the batch's shapes, or on its own values if the model refuses noise. It also
// compares an item with a neighbour and without, which loading does only for the example. Throws
// WrongSize if the model takes the batch axis for another.
BatchProbe probe_like(Network &network, const Arguments &batch);

// Repeats the last item, up to that many rows.
Arguments pad_batch(Arguments batch, int64_t rows);

} // namespace saccade
