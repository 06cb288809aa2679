// A model's file, whatever its format, as something to call.
#pragma once

#include "runtime/torch/archive.hpp"
#include "runtime/torch/values.hpp"

namespace saccade {

// What the file shows of how the model treats its batch.
struct GraphTraits {
    int64_t example_batch = 0;           // that it was traced or exported with; 0 if unknown
    int64_t named_batch = 0;             // a number in its code that may be that batch size
    bool has_one_in_second_axis = false; // in its example, as if that were the batch
    bool runs_along_first_axis = false;  // as nn.GRU does by default
    bool folds_into_batch = false;       // as view(-1, 400) does with whatever is extra
    bool decides_by_value = false;       // as nonzero and `if` do, so that noise shows little
    bool has_fixed_axes = false;         // so that no number can change which of them is the batch
    bool writes_its_state = false;
    std::string why_unservable; // of something that it returns; empty if nothing is
};

constexpr const char *sequence_first = "it takes its batch in the second axis, as a sequence model "
                                       "does by default; make it with batch_first=True";

class Network {
public:
    virtual ~Network() = default;

    virtual c10::IValue forward(const Arguments &arguments, bool tuned) = 0;

    // Returns the number of convolutions that the tuned form has swapped.
    virtual int tune(const Arguments & /*example*/, const engine_tuning & /*tuning*/) {
        return 0;
    }

    virtual void drop_tuning() {
    }

    // Whether several threads may be in forward at once.
    virtual bool is_reentrant() const {
        return false;
    }

    // Back to the state in which it was loaded.
    virtual void forget() {
    }

    GraphTraits traits;
};

// Each loads for the thread's device, and fills in the facts that depend on the format.
std::unique_ptr<Network> load_script(const Archive &archive, engine_facts &facts);
std::unique_ptr<Network> load_package(const Archive &archive, engine_facts &facts);

std::unique_ptr<Network> apply_io_binding(std::unique_ptr<Network> network,
                                          const io_binding &binding);

} // namespace saccade
