// The operators that detectors need, under our own names for ONNX and under torchvision's.
#pragma once

namespace saccade {

// Defines those of torchvision's that no --op-library has. After this, none that has them can load.
void provide_torchvision();

} // namespace saccade
