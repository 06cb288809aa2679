// The tensors and numbers that a TorchScript forward method takes, and how they make up its
// arguments.
#pragma once

#include "runtime/torch/values.hpp"

#include <torch/csrc/jit/api/module.h>

#include <unordered_map>

namespace saccade {

// For each value of a graph, a set of inputs: bit i for slot i, and one more for other keys.
using Marks = std::unordered_map<const torch::jit::Value *, uint32_t>;
constexpr uint32_t other_key_mark = 1U << ENGINE_MAX_INPUTS;
constexpr uint32_t every_input_mark = 2 * other_key_mark - 1;

class Signature {
public:
    // examples are the arguments that it was traced with, if the file has them. Names the facts'
    // inputs, and gives them what the examples show. Throws BadModel.
    Signature(const torch::jit::Module &module, torch::jit::Graph &graph,
              const std::vector<c10::IValue> &examples, engine_facts &facts);

    std::vector<c10::IValue> assemble(const Arguments &arguments) const;

    // Those of forward's inputs that are numbers which a request may give.
    Marks numbers_in(const torch::jit::Graph &graph) const;

    Marks seeds; // the values of that graph which are inputs
    int64_t example_batch = 0;

private:
    enum class Kind : uint8_t { constant, number, tensor, list_by_item, list, tuple, dict };

    struct Parameter {
        Kind kind;
        c10::TypePtr type;
        std::optional<c10::IValue> fallback; // for when a request gives none of it
        int first_slot;
        std::vector<std::string> keys; // one for each of its slots
        bool takes_other_keys = false;
        int number = 0; // its place among the facts' numbers
    };

    friend struct SignatureReader;
    static c10::IValue assemble(const Parameter &parameter, const Arguments &arguments);
    std::vector<Parameter> parameters_;
};

} // namespace saccade
