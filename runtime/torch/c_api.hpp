// The project's C headers, for the shim.
#pragma once

extern "C" {
#include "runtime/cpu/copy.h"
#include "runtime/cpu/maps.h"
#include "runtime/engine.h"
}
