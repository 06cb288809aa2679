// The layouts of a model's outputs, for each kind of request. All but the example's are learned
// while serving, and no request's answer may depend on which came before it. So each is learned on
// noise, and is kept under all that it could depend on. Any thread.
#pragma once

#include "runtime/torch/batch_probe.hpp"

#include <mutex>
#include <unordered_map>

namespace saccade {

class LayoutCache {
public:
    using Found = std::shared_ptr<const Layout>;

    // Needs the model alone.
    void learn_example(Network &network, const Arguments &example);
    bool is_examples(const Found &layout) const;
    bool example_keeps_batch_axes() const;

    // Null if it takes what the model returns to tell. The batch then needs no padding.
    Found before_run(Network &network, const Arguments &batch);
    Found after_run(Network &network, const Arguments &batch, const c10::IValue &returned);

private:
    Found find_or_probe(Network &network, const Arguments &batch, std::string key);

    Found example_;
    std::string example_kind_; // empty if its layout is only a guess
    engine_numbers example_numbers_ = {};

    std::mutex lock_;
    std::unordered_map<std::string, Found> learned_;
};

} // namespace saccade
