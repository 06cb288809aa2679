// All the PTX that the kernels use, for sm_80 and later. The emulator replaces this file alone.
// PARTS chooses the 16-bit type: 1 is float16, and 2 is bfloat16.
#pragma once

__device__ inline unsigned shared_address(const void *pointer) {
    return static_cast<unsigned>(__cvta_generic_to_shared(pointer));
}

// Starts to copy 16 bytes from global to shared memory, or to write zeros if !inside.
__device__ inline void copy_async(void *to, const void *from, bool inside) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;"
                 :
                 : "r"(shared_address(to)), "l"(from), "r"(inside ? 16 : 0)
                 : "memory");
}

// For this thread's copies only.
__device__ inline void wait_for_copies() {
    asm volatile("cp.async.wait_all;" : : : "memory");
}

// Lanes 8m to 8m + 7 point to the rows of the 8x8 matrix m, in shared memory. In a[m], lane l gets
// columns 2(l % 4) and 2(l % 4) + 1 of row l / 4.
__device__ inline void load_matrices(unsigned (&a)[4], const void *row) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0,%1,%2,%3}, [%4];"
                 : "=r"(a[0]), "=r"(a[1]), "=r"(a[2]), "=r"(a[3])
                 : "r"(shared_address(row)));
}

// C[16x8] += A[16x16] B[16x8], across a warp. With g = lane / 4 and q = lane % 4, a lane holds:
//   a  A[g][2q], A[g + 8][2q], A[g][2q + 8], A[g + 8][2q + 8], each with the next column
//   b  B[2q][g], B[2q + 8][g], each with the next row
//   c  C[g][2q], C[g][2q + 1], C[g + 8][2q], C[g + 8][2q + 1]
template <int PARTS>
__device__ inline void multiply(float (&c)[4], const unsigned (&a)[4], unsigned b0, unsigned b1) {
#define MULTIPLY(type)                                                                             \
    asm("mma.sync.aligned.m16n8k16.row.col.f32." type "." type ".f32 "                             \
        "{%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"                                    \
        : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])                                           \
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1))
    if constexpr (PARTS == 1)
        MULTIPLY("f16");
    else
        MULTIPLY("bf16");
#undef MULTIPLY
}

// Rounds to nearest even. The first value goes to the lower 16 bits.
template <int PARTS> __device__ inline unsigned narrow(float first, float second) {
    unsigned pair;
    if constexpr (PARTS == 1)
        asm("cvt.rn.f16x2.f32 %0, %2, %1;" : "=r"(pair) : "f"(first), "f"(second));
    else
        asm("cvt.rn.bf16x2.f32 %0, %2, %1;" : "=r"(pair) : "f"(first), "f"(second));
    return pair;
}

// Unlike fmaxf and fminf, these keep a NaN.
__device__ inline float larger(float a, float b) {
    float result;
    asm("max.NaN.f32 %0, %1, %2;" : "=f"(result) : "f"(a), "f"(b));
    return result;
}

__device__ inline float smaller(float a, float b) {
    float result;
    asm("min.NaN.f32 %0, %1, %2;" : "=f"(result) : "f"(a), "f"(b));
    return result;
}
