// The headers of runtime/graph, for the shim.
#pragma once

#include "runtime/torch/c_api.hpp"

extern "C" {
#include "runtime/graph/analysis.h"
#include "runtime/graph/export/export.h"
#include "runtime/graph/inspect.h"
#include "runtime/graph/lone_image.h"
#include "runtime/graph/onnx/onnx.h"
#include "runtime/graph/passes/chain.h"
#include "runtime/graph/passes/cpu_layers.h"
#include "runtime/graph/plan.h"
#include "runtime/graph/program.h"
}

#undef CALL // which is one of TorchScript's instructions
