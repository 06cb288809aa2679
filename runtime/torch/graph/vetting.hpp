// Which of libtorch's operators a file may name. Some open files, and some trust their arguments.
#pragma once

#include "runtime/torch/graph/binding.hpp"

namespace saccade {

c10::TypePtr without_optional(const c10::TypePtr &type);

bool is_harmless(const torch::jit::Operator &found);

// libtorch indexes tables with a dtype, a layout and a memory format. The node is bound.
bool has_known_enums(const ::node *node, const c10::FunctionSchema &schema);

} // namespace saccade
