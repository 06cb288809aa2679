/* A CUDA GPU behind the device table. */
#ifndef SACCADE_RUNTIME_CUDA_DEVICE_H
#define SACCADE_RUNTIME_CUDA_DEVICE_H

#include "runtime/device/device.h"

/* As gpu_driver.open. */
enum status cuda_open(int ordinal, struct device *device, struct error *error);

#endif
