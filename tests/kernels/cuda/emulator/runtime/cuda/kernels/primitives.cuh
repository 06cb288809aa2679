// Takes the place of the kernels' PTX, by coming first on the include path.
#pragma once

#include "tests/kernels/cuda/emulator/language.hpp"

inline void copy_async(void *to, const void *from, bool inside) {
    emulator_copy_async(to, from, inside);
}

inline void wait_for_copies() {
    emulator_wait_for_copies();
}

inline void load_matrices(unsigned (&a)[4], const void *row) {
    emulator_load_matrices(a, row);
}

template <int PARTS>
void multiply(float (&c)[4], const unsigned (&a)[4], unsigned b0, unsigned b1) {
    emulator_multiply(PARTS == 2, c, a, b0, b1);
}

template <int PARTS> unsigned narrow(float first, float second) {
    return emulator_narrow(PARTS == 2, first, second);
}

inline float larger(float a, float b) {
    return a > b || a != a ? a : b;
}

inline float smaller(float a, float b) {
    return a < b || a != a ? a : b;
}
