/* Operators that scale along an axis. */
#include "runtime/cpu/simd/activations.h"
#include "runtime/cpu/simd/map_methods.h"

void TIERED(softmax)(const float *logits, size_t rows, int length, float *shares) {
    int whole = length / LANES * LANES;
    for (size_t row = 0; row < rows; row++, logits += length, shares += length) {
        vec largests = vec_splat(logits[0]);
        for (int i = 0; i < whole; i += LANES) largests = vec_max(largests, vec_load(logits + i));
        float largest = logits[0];
        for (int i = 0; i < LANES; i++) largest = largests[i] > largest ? largests[i] : largest;
        for (int i = whole; i < length; i++) largest = logits[i] > largest ? logits[i] : largest;

        vec sums = vec_splat(0);
        float sum = 0;
        for (int i = 0; i < whole; i += LANES) {
            vec weights = vec_exp(vec_load(logits + i) - largest);
            vec_store(shares + i, weights);
            sums += weights;
        }
        for (int i = whole; i < length; i++) {
            shares[i] = expf(logits[i] - largest);
            sum += shares[i];
        }
        for (int i = 0; i < LANES; i++) sum += sums[i];
        for (int i = 0; i < whole; i += LANES) vec_store(shares + i, vec_load(shares + i) / sum);
        for (int i = whole; i < length; i++) shares[i] /= sum;
    }
}
