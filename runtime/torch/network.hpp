// A model's file, whatever its format, as something to call.
#pragma once

#include "runtime/torch/archive.hpp"
#include "runtime/torch/values.hpp"

namespace saccade {

// What the file shows of how the model treats its batch.
struct Habits {
    int64_t example_batch = 0;     // that it was traced or exported with
    bool names_batch = false;      // that number stands in its code, as a first length
    bool folds_into_batch = false; // as view(-1, 400) does with whatever is extra
    bool selects_by_value = false; // as nonzero does, so that a length may be 1 by chance
    bool writes_its_state = false;
};

class Network {
public:
    virtual ~Network() = default;

    virtual c10::IValue forward(const Arguments &arguments, bool tuned) = 0;

    // Returns the number of convolutions that the tuned form has swapped.
    virtual int tune(tier /*tier*/) {
        return 0;
    }

    virtual void drop_tuning() {
    }

    Habits habits;
};

// Each loads for the thread's device, and fills in the facts that depend on the format.
std::unique_ptr<Network> load_script(const Archive &archive, engine_facts &facts);
std::unique_ptr<Network> load_package(const Archive &archive, engine_facts &facts);

} // namespace saccade
