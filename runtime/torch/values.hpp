// Tensors in and out of a model.
#pragma once

#include "runtime/torch/deferral.hpp"

#include <ATen/core/ivalue.h>

#include <stdexcept>
#include <vector>

namespace saccade {

// A fault of the model file, as opposed to one of the input that it was given.
struct BadModel : std::runtime_error {
    using std::runtime_error::runtime_error;
};

// An input of a shape that the model would not refuse, but cannot answer.
struct WrongSize : std::runtime_error {
    using std::runtime_error::runtime_error;
};

// One input of a whole batch.
struct Argument {
    std::string name;
    int slot;
    at::Tensor tensor;
    // It has the rank at which its first convolution takes an item with no batch axis.
    bool may_lack_an_axis = false;
};

struct Arguments : std::vector<Argument> {
    engine_numbers numbers = {};
};

// For a model that may overwrite or keep them, since their memory is only lent.
Arguments clone_arguments(Arguments arguments);

// For the keys of caches.
template <typename Value> void append_bytes(std::string &key, const Value &value) {
    key.append(reinterpret_cast<const char *>(&value), sizeof value);
}

inline void append_numbers(std::string &key, const engine_numbers &numbers) {
    append_bytes(key, numbers.given);
    if (numbers.given) append_bytes(key, numbers.values);
}

// In place of an item, for the last of a run's outputs if that is engine_outputs.bad_index.
constexpr int bad_index_flag = EVERY_ITEM - 1;

struct NamedTensor {
    std::string name;
    at::Tensor tensor;
    int item = EVERY_ITEM;
};

// DT_COUNT if there is none.
dtype dtype_of(at::ScalarType type);

// Sets dtype and half, or throws BadModel.
void set_type(input_spec &spec, at::ScalarType type);
at::ScalarType type_of(const input_spec &spec);

// Copies with a final NUL, cutting the text short if it must.
template <size_t size> void set_text(char (&to)[size], std::string_view text) {
    to[text.copy(to, size - 1)] = '\0';
}

template <typename... Parts> void note(const engine_tuning &tuning, const Parts &...parts) {
    tuning.note(tuning.model, c10::str(parts...).c_str());
}

// Adds a line to the facts' remarks.
void remark(engine_facts &facts, const std::string &line);

// The call's inputs as they lie on the device. Borrows the memory.
std::vector<at::Tensor> wrap_inputs(const engine_call &call, at::Device device);

// Those inputs as the model takes them: pixels by the recipe, and each in its own type.
Arguments make_arguments(const engine_call &call, const std::vector<at::Tensor> &inputs);

// With channels_last, those of four axes become NHWC.
void make_dense(std::vector<NamedTensor> &outputs, bool channels_last);

// Hands dense tensors to C.
engine_outputs export_outputs(std::vector<NamedTensor> outputs);

} // namespace saccade

struct engine_storage {
    std::vector<saccade::NamedTensor> held;
    std::vector<engine_output> described;
    std::vector<saccade::DeferredOutput> deferred;
};
