// A graph's memory and its constants, as libtorch sees them.
#pragma once

#include "runtime/torch/graph/c_api.hpp"

#include <ATen/core/ivalue.h>

#include <span>

namespace saccade {

// An arena's failure_fn.
[[noreturn]] void throw_failure(const error *error);

struct OwnedGraph : ::graph {
    OwnedGraph() {
        graph_init(this, throw_failure);
    }
    OwnedGraph(const OwnedGraph &) = delete;
    ~OwnedGraph() {
        arena_free(&arena);
    }
};

// The object lives until the arena is freed.
template <typename Object> Object *keep(::arena &arena, Object object) {
    auto *kept = new Object(std::move(object));
    arena_defer(
        &arena, [](void *own) { delete static_cast<Object *>(own); }, kept);
    return kept;
}

inline std::span<::value *const> items_of(const ::values &values) {
    return {values.items, static_cast<size_t>(values.count)};
}

inline std::span<::argument> arguments_of(const ::node *node) {
    return {node->arguments, static_cast<size_t>(node->argument_count)};
}

// Whether it is an ordinary tensor, which a view can describe.
bool has_view(const at::Tensor &tensor);
::view view_of(const at::Tensor &tensor);
// Borrows the memory.
at::Tensor tensor_of(const ::view &view, at::Device device);

::value *make_constant(::graph *graph, const c10::IValue &constant);

// Copies the value's data to the thread's device, if it is a constant tensor that borrows it.
void adopt_tensor(::graph *graph, ::value *value);

// The value is a constant, and has been adopted.
c10::IValue constant_of(const ::value *value);

} // namespace saccade
