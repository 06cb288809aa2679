/* The instructions that span a warp, and the roundings. The layouts are those of PTX's manual. */
#include "proto/core/float16.h"
#include "tests/kernels/cuda/emulator/emulator.h"

enum { LANES = 32 };

struct shuffle {
    float value, result;
    int mask;
};

static void shuffle(void *operands[LANES]) {
    for (int lane = 0; lane < LANES; lane++) {
        struct shuffle *own = operands[lane];
        own->result = ((struct shuffle *)operands[lane ^ own->mask])->value;
    }
}

float emulator_shuffle_xor(float value, int mask) {
    struct shuffle operands = {value, 0, mask};
    emulator_sync_warp(shuffle, &operands);
    return operands.result;
}

struct matrix_load {
    unsigned *a;
    const char *row;
};

static void load_matrices(void *operands[LANES]) {
    for (int lane = 0; lane < LANES; lane++) {
        for (int matrix = 0; matrix < 4; matrix++) {
            const struct matrix_load *own = operands[lane];
            const struct matrix_load *giver = operands[8 * matrix + lane / 4];
            memcpy(&own->a[matrix], giver->row + lane % 4 * sizeof *own->a, sizeof *own->a);
        }
    }
}

void emulator_load_matrices(unsigned a[4], const void *row) {
    if (!emulator_is_shared(row) || (uintptr_t)row % 16)
        emulator_mistake("a matrix's row is misaligned, or not in shared memory");
    emulator_sync_warp(load_matrices, &(struct matrix_load){a, row});
}

struct product {
    bool is_bfloat16;
    float *c;
    const unsigned *a;
    unsigned b[2];
};

static inline float widen(bool is_bfloat16, unsigned pair, int which) {
    uint32_t half = pair >> 16 * which & 0xffff;
    uint32_t bits = is_bfloat16 ? half << 16 : widen_float16(half);
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static void multiply(void *operands[LANES]) {
    float a[16][16], b[16][8], c[16][8] = {{0}};
    for (int lane = 0; lane < LANES; lane++) {
        const struct product *own = operands[lane];
        for (int which = 0, g = lane / 4, k = lane % 4 * 2; which < 2; which++, k++) {
            for (int i = 0; i < 4; i++)
                a[g + i % 2 * 8][k + i / 2 * 8] = widen(own->is_bfloat16, own->a[i], which);
            for (int i = 0; i < 2; i++) b[k + i * 8][g] = widen(own->is_bfloat16, own->b[i], which);
        }
    }
    for (int k = 0; k < 16; k++)
        for (int row = 0; row < 16; row++)
            for (int column = 0; column < 8; column++) c[row][column] += a[row][k] * b[k][column];
    for (int lane = 0; lane < LANES; lane++)
        for (int i = 0; i < 4; i++)
            ((struct product *)operands[lane])->c[i] +=
                c[lane / 4 + i / 2 * 8][lane % 4 * 2 + i % 2];
}

void emulator_multiply(bool is_bfloat16, float c[4], const unsigned a[4], unsigned b0,
                       unsigned b1) {
    emulator_sync_warp(multiply, &(struct product){is_bfloat16, c, a, {b0, b1}});
}

unsigned emulator_narrow(bool is_bfloat16, float first, float second) {
    uint16_t (*narrow)(float) = is_bfloat16 ? narrow_bfloat16 : narrow_float16;
    return narrow(first) | (unsigned)narrow(second) << 16;
}
