#include "runtime/device/device.h"

struct device device_cpu(struct allocator *allocator) {
    return (struct device){.name = "cpu", .memory = allocator};
}
