// A torch.export or an ONNX file as a network.
#pragma once

#include "runtime/torch/graph/constants.hpp"
#include "runtime/torch/network.hpp"

namespace saccade {

// Sets the facts' hash, and points their manifest into the network. If it is bound, an I/O binding
// says which inputs have a batch axis.
std::unique_ptr<Network> load_program(program_reader *read, const model_file &file, bool is_bound,
                                      engine_facts &facts);

} // namespace saccade
