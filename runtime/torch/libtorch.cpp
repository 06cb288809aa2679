#include "runtime/torch/libtorch.hpp"

#include <ATen/Version.h>

#include <dlfcn.h>

#include <filesystem>

namespace saccade {

void open_libtorch() {
    Dl_info cpu_half;
    if (!dladdr(reinterpret_cast<void *>(&at::show_config), &cpu_half)) return;
    auto path = std::filesystem::path(cpu_half.dli_fname).replace_filename("libtorch.so");
    dlopen(path.c_str(), RTLD_LAZY | RTLD_LOCAL);
}

} // namespace saccade
