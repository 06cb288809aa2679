/* The activations that a layer may end with. It includes nothing, since the GPU's kernels read it
 * too, and their compiler has no standard headers. */
#ifndef SACCADE_RUNTIME_CPU_ACTIVATION_H
#define SACCADE_RUNTIME_CPU_ACTIVATION_H

enum activation_kind {
    ACT_NONE,
    ACT_CLAMP,      /* between a and b: ReLU, ReLU6 and hardtanh */
    ACT_LEAKY_RELU, /* with the slope a */
    ACT_ELU,        /* b * x above zero, and a * (exp(x) - 1) below */
    ACT_HARDSIGMOID,
    ACT_HARDSWISH,
    ACT_SIGMOID,
    ACT_SILU,
    ACT_TANH,
    ACT_GELU,
    ACT_GELU_TANH,
    ACT_COUNT,
};

struct conv_activation {
    enum activation_kind kind;
    float a, b;
};

#endif
