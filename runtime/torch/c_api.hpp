// The project's C headers, for the shim.
#pragma once

extern "C" {
#include "runtime/cpu/maps.h"
#include "runtime/engine.h"
}
