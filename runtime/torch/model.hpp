// A loaded model, on the device of the thread that loaded it.
#pragma once

#include "runtime/torch/gpu/graphs.hpp"
#include "runtime/torch/layout_cache.hpp"

struct engine_model {
    engine_model(const model_file &file, const io_binding *binding, engine_facts *facts);

    int tune(const engine_call &call, const engine_tuning &tuning);
    void capture(const engine_call &call);
    void capture_if_recurring(const engine_call &call);
    void drop_graphs();
    void drop_tuning();
    engine_cost measure(const engine_call &call);
    std::vector<saccade::NamedTensor> run(const engine_call &call);
    bool keeps_batch_axes() const;
    bool is_reentrant() const;

private:
    void open(const model_file &file, bool is_bound, engine_facts &facts);
    std::vector<saccade::NamedTensor> compute(const engine_call &call,
                                              const std::vector<at::Tensor> &inputs);

    std::unique_ptr<saccade::Network> network_;
    saccade::LayoutCache layouts_;
    bool reentrant_;
    saccade::Graphs graphs_;
    bool head_in_kernels_ = false;
    std::string manifest_;
};
