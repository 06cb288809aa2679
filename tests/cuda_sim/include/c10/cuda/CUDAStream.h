#include "tests/cuda_sim/torch/api.hpp"
