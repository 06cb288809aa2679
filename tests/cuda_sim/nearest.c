/* The stand-in for the kernel find_nearest. */
#include "tests/cuda_sim/launch.h"

void sim_find_nearest(cudaStream_t stream, const struct nearest_arguments *p) {
    size_t width = p->width;
    for (int side = 0; side < 2; side++) {
        sim_kernel_uses(stream, p->sets[side], p->counts[side] * width * sizeof(float), false);
        sim_kernel_uses(stream, p->found[side], p->counts[side] * sizeof(struct nearest_two), true);
        const float *own = sim_host_address(p->sets[side]),
                    *other = sim_host_address(p->sets[!side]);
        struct nearest_two *found = sim_host_address(p->found[side]);
        for (int row = 0; row < p->counts[side]; row++) {
            struct nearest_two two = {p->lowest, p->lowest};
            for (int column = 0; column < p->counts[!side]; column++) {
                float sum = 0;
                for (size_t k = 0; k < width; k++)
                    sum += own[row * width + k] * other[column * width + k];
                if (sum > two.best)
                    two = (struct nearest_two){sum, two.best, column};
                else if (sum > two.second)
                    two.second = sum;
            }
            found[row] = two;
        }
    }
}
