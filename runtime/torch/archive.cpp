#include "runtime/torch/archive.hpp"

#include "runtime/torch/values.hpp"

#include <caffe2/serialize/inline_container.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <algorithm>

namespace saccade {
namespace {

using caffe2::serialize::PyTorchStreamReader;

// libtorch's own adapter for memory reads out of bounds on a damaged archive in older versions.
class BoundedSource final : public caffe2::serialize::ReadAdapterInterface {
public:
    explicit BoundedSource(std::string_view bytes) : bytes_(bytes) {
    }

    size_t size() const override {
        return bytes_.size();
    }

    size_t read(uint64_t position, void *to, size_t count, const char * /*what*/) const override {
        return position < bytes_.size() ? bytes_.copy(static_cast<char *>(to), count, position) : 0;
    }

private:
    std::string_view bytes_;
};

std::string read_member(PyTorchStreamReader &reader, const std::string &name) {
    auto [data, size] = reader.getRecord(name);
    return {static_cast<const char *>(data.get()), size};
}

// Source paths, the random id of each save, and a trace's example inputs do not affect answers.
bool affects_answers(const std::string &name) {
    return name == "data.pkl" || name == "constants.pkl" || name.starts_with("data/") ||
           name.starts_with("constants/") || (name.starts_with("code/") && name.ends_with(".py"));
}

// Users store this, within the digest, beside their descriptors: it must never change.
uint64_t hash_members(PyTorchStreamReader &reader) {
    std::vector<std::string> names = reader.getAllRecords();
    std::ranges::sort(names);
    uint64_t hash = 0;
    for (const std::string &name : names) {
        if (!affects_answers(name)) continue;
        auto [data, size] = reader.getRecord(name);
        hash = XXH3_64bits_withSeed(name.data(), name.size(), hash);
        hash = XXH3_64bits_withSeed(data.get(), size, hash);
    }
    return hash;
}

std::unique_ptr<PyTorchStreamReader> open_reader(const Archive &archive) {
    try {
        return std::make_unique<PyTorchStreamReader>(archive.source);
    } catch (const c10::Error &) {
        throw BadModel(
            "it is cut short, damaged, or not a PyTorch archive; copy or export it again");
    }
}

} // namespace

Archive open_archive(std::string_view bytes) {
    if (!bytes.starts_with("PK"))
        throw BadModel("it is not a TorchScript file; write one with torch.jit.save, or with "
                       "python -m saccade export");
    Archive archive;
    archive.source = std::make_shared<BoundedSource>(bytes);
    auto reader = open_reader(archive);
    if (!reader->hasRecord("constants.pkl"))
        throw BadModel(
            "it is not TorchScript, but perhaps weights from torch.save; write the model "
            "with torch.jit.save, or with python -m saccade export");
    const char *manifest = "extra/saccade.json";
    if (reader->hasRecord(manifest)) archive.manifest = read_member(*reader, manifest);
    archive.hash = hash_members(*reader);
    return archive;
}

} // namespace saccade
