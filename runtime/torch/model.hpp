// A loaded TorchScript model, on the device of the thread that loaded it.
#pragma once

#include "runtime/torch/gpu.hpp"

#include <torch/csrc/jit/api/module.h>

#include <optional>

struct engine_model {
    engine_model(std::string_view archive, engine_facts *facts);

    int tune(tier tier);
    void capture(const engine_call &call);
    void drop_tuning();
    std::vector<saccade::NamedTensor> run(const engine_call &call);

private:
    std::vector<saccade::NamedTensor> compute(const engine_call &call, const at::Tensor &input);

    torch::jit::Module plain_; // as the user's own Python would run it
    std::optional<torch::jit::Module> tuned_;
    std::vector<saccade::CapturedCall> captured_;
    std::string manifest_;
    at::ScalarType float_type_ = at::kFloat;
};
