// The emulator's primitives, as the trial kernels call them: with PARTS as a macro.
#pragma push_macro("PARTS")
#undef PARTS
#include "tests/kernels/cuda/emulator/runtime/cuda/kernels/primitives.cuh"
#pragma pop_macro("PARTS")

using u32 = unsigned;
#define multiply multiply<PARTS>
#define narrow narrow<PARTS>
