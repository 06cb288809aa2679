#include "runtime/torch/package_runner.hpp"

#include "runtime/torch/gpu/device.hpp"
#include "runtime/torch/libtorch.hpp"

#include <ATen/DynamicLibrary.h>

#include <cstring>
#include <filesystem>
#include <fstream>

namespace saccade {
namespace {

[[noreturn]] void refuse_unpacking(const char *cause) {
    throw BadModel(c10::str("it cannot be unpacked into a temporary folder (", cause,
                            "); set TMPDIR to one that has room, and where code may run"));
}

struct UnpackedFiles {
    std::string library, weights; // The weights are usually inside the library.
};

// The code looks beside itself for its kernels and for the objects that custom operators take.
UnpackedFiles unpack(const Archive &archive, const std::filesystem::path &folder) {
    std::filesystem::create_directories(folder);
    UnpackedFiles files;
    for (const std::string &name : archive.reader->getAllRecords()) {
        bool is_needed = name.starts_with(compiled_folder) || name.starts_with("data/constants/");
        if (!is_needed || name.ends_with('/')) continue;
        std::string path = folder / std::filesystem::path(name).filename();
        auto [data, size] = archive.reader->getRecord(name);
        std::ofstream file(path, std::ios::binary);
        file.write(static_cast<const char *>(data.get()), static_cast<std::streamsize>(size));
        if (!file.flush()) refuse_unpacking(std::strerror(errno));
        // Triton's kernels for the CPU are libraries too, which the wrapper opens.
        if (name.ends_with(".so") && !files.library.ends_with(".wrapper.so")) files.library = path;
        if (name.ends_with(".blob")) files.weights = path;
    }
    if (files.library.empty())
        throw BadModel("it holds no compiled library; export it again without package_cpp_only");
    return files;
}

} // namespace

PackageRunner::TemporaryFolder::TemporaryFolder()
    : path(std::filesystem::temp_directory_path() / "saccade-XXXXXX") {
    if (!mkdtemp(path.data())) refuse_unpacking(std::strerror(errno));
}

PackageRunner::TemporaryFolder::~TemporaryFolder() {
    std::error_code ignored;
    std::filesystem::remove_all(path, ignored);
}

PackageRunner::PackageRunner(const Archive &archive) try : folder_(std::in_place) {
    at::Device device = attached_device();
    // runtime/os/thread_exit.c knows a package's library by this path.
    std::string folder = c10::str(folder_->path, "/", compiled_folder);
    UnpackedFiles files = unpack(archive, folder);
    open_libtorch();
    const auto &factories = torch::inductor::getAOTIModelRunnerRegistry();
    auto factory = factories.find(device.is_cuda() ? "cuda" : "cpu");
    TORCH_CHECK(factory != factories.end(), "this libtorch runs no packages on ", device);
    // The runners share the weights. A GPU has one worker, and its graphs allow no locking.
    constexpr size_t cpu_runners = 32;
    runner_ = factory->second(files.library, device.is_cuda() ? 1 : cpu_runners, device.str(),
                              folder, /*run_single_threaded=*/device.is_cuda());
    if (!files.weights.empty()) runner_->update_constant_buffer_from_blob(files.weights);
    // Only a GPU's package reads its files later. The others then leave none, even after a crash.
    if (!device.is_cuda()) folder_.reset();
} catch (const std::filesystem::filesystem_error &fault) {
    refuse_unpacking(fault.code().message().c_str());
} catch (const c10::DynamicLibraryError &fault) {
    throw BadModel(c10::str(
        "its compiled code cannot be loaded (", fault.what_without_backtrace(),
        "); it needs the PyTorch that exported it, and a temporary folder where code may run"));
}

} // namespace saccade
