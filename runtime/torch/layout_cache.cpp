#include "runtime/torch/layout_cache.hpp"

#include "runtime/torch/faults.hpp"

#include <algorithm>

namespace saccade {
namespace {

constexpr size_t most_layouts = 256;

// Which tensors there are, and their types and ranks.
std::string kind_of(const Arguments &batch) {
    std::string kind;
    for (const Argument &argument : batch) {
        kind.append(argument.name).push_back('\0');
        append_bytes(kind, argument.tensor.scalar_type());
        append_bytes(kind, static_cast<uint8_t>(argument.tensor.dim()));
    }
    return kind;
}

// Names the outputs whose first axis, or whose list, is as long as the batch. Only there can a
// layout make a difference, and that length may be chance at one shape and not at another.
void append_candidates(std::string &key, const Member &member, int64_t rows) {
    bool is_list = member.value.isList();
    bool is_as_long = std::ssize(entries_of(member.value)) == rows;
    if (is_as_long || starts_with(member.value, rows)) key.append(member.name).push_back('\0');
    if (is_list && is_as_long && rows > 1) return; // or each batch would have a key of its own
    if (auto members = members_of(member))
        for (const Member &inner : *members) append_candidates(key, inner, rows);
}

} // namespace

void LayoutCache::learn_example(Network &network, const Arguments &example) {
    example_kind_.clear();
    BatchProbe probe = probe_batch_axes(network, example);
    example_ = std::make_shared<Layout>(std::move(probe.layout));
    example_numbers_ = example.numbers;
    if (probe.final) example_kind_ = kind_of(example);
}

bool LayoutCache::is_examples(const Found &layout) const {
    return layout == example_;
}

bool LayoutCache::example_keeps_batch_axes() const {
    return example_ && example_->keeps_batch_axes();
}

LayoutCache::Found LayoutCache::before_run(Network &network, const Arguments &batch) {
    const GraphTraits &traits = network.traits;
    std::string key = kind_of(batch);
    // Only the example shows the one size that such a model is made for.
    bool needs_example = traits.folds_into_batch && batch[0].tensor.size(0) == 1;
    if (key == example_kind_ && (needs_example || traits.has_fixed_axes ||
                                 engine_numbers_equal(&batch.numbers, &example_numbers_)))
        return example_;
    if (traits.example_batch < 2 && traits.named_batch < 2) return nullptr;
    for (const Argument &argument : batch)
        for (int64_t length : argument.tensor.sizes().slice(1)) append_bytes(key, length);
    return find_or_probe(network, batch, std::move(key));
}

LayoutCache::Found LayoutCache::after_run(Network &network, const Arguments &batch,
                                          const c10::IValue &returned) {
    std::string key = kind_of(batch);
    int64_t rows = batch[0].tensor.size(0);
    append_candidates(key, top_of(returned), rows);
    try {
        return find_or_probe(network, batch, std::move(key));
    } catch (const std::exception &fault) {
        // The item itself has fitted, and a probe beside its outputs need not.
        if (rows > 1 || !is_lack_of_memory(fault) ||
            std::ranges::any_of(batch, &Argument::may_lack_an_axis))
            throw;
        return std::make_shared<Layout>(learn_layout(returned, 1, std::nullopt, 2));
    }
}

LayoutCache::Found LayoutCache::find_or_probe(Network &network, const Arguments &batch,
                                              std::string key) {
    // A number, such as an axis, may decide whether items mix.
    bool is_shared = batch[0].tensor.size(0) > 1;
    append_bytes(key, is_shared);
    append_numbers(key, is_shared ? batch.numbers : engine_numbers{batch.numbers.given});
    {
        std::scoped_lock held(lock_);
        if (auto known = learned_.find(key); known != learned_.end()) return known->second;
    }
    BatchProbe probe = probe_like(network, batch);
    Found layout = std::make_shared<Layout>(std::move(probe.layout));
    std::scoped_lock held(lock_);
    if (learned_.size() >= most_layouts) learned_.clear();
    if (probe.final) learned_.emplace(std::move(key), layout);
    return layout;
}

} // namespace saccade
