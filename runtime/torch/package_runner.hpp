// An AOTInductor package's compiled code, unpacked into a temporary folder and loaded from there.
// libtorch's AOTIModelPackageLoader does the same, but it does not name its folder, and leaves it
// behind when a load fails.
#pragma once

#include "runtime/torch/archive.hpp"

#include <torch/csrc/inductor/aoti_runner/model_container_runner.h>

#include <optional>

namespace saccade {

class PackageRunner {
public:
    // For the thread's device. Throws BadModel.
    explicit PackageRunner(const Archive &archive);

    std::vector<at::Tensor> run(const std::vector<at::Tensor> &inputs) {
        return runner_->run(inputs);
    }

private:
    struct TemporaryFolder {
        TemporaryFolder();
        TemporaryFolder(const TemporaryFolder &) = delete;
        ~TemporaryFolder();

        std::string path;
    };

    std::optional<TemporaryFolder> folder_;
    std::unique_ptr<torch::inductor::AOTIModelContainerRunner> runner_;
};

} // namespace saccade
