#include "runtime/torch/archive.hpp"

#include "runtime/torch/values.hpp"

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

bool is_code(const std::string &name) {
    return name.starts_with("code/") && name.ends_with(".py");
}

// Source paths, the random id of each save, and a trace's example inputs do not affect answers.
bool affects_answers(const std::string &name) {
    if (name.starts_with(compiled_folder)) return !name.ends_with(".cpp");
    return name == "data.pkl" || name == "constants.pkl" || name.starts_with("data/") ||
           name.starts_with("constants/") || is_code(name);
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

constexpr const char *how_to_export =
    "load it in Python, and write the model with saccade.export or torch.export.save";

[[noreturn]] void refuse_bytecode() {
    throw BadModel(c10::str("it holds only bytecode for the lite interpreter, as is written after "
                            "optimize_for_mobile; ",
                            without_mobile_step));
}

[[noreturn]] void refuse_other_file(std::string_view bytes) {
    auto has = [&](size_t offset, std::string_view text) {
        return bytes.size() > offset && bytes.substr(offset).starts_with(text);
    };
    if (bytes.empty()) throw BadModel("it is empty; copy or export it again");
    if (has(0, "version https://git-lfs"))
        throw BadModel("it is a Git LFS pointer; fetch the model with git lfs pull");
    if (has(0, "\x80\x02") || has(0, "\x80\x04") || has(6, {"\0\0{", 3}))
        throw BadModel(c10::str("it holds only weights, as ",
                                has(0, "\x80") ? "a pickle" : "safetensors",
                                ", and not the model's code; ", how_to_export));
    if (has(4, "PTMF")) refuse_bytecode();
    const char *format = has(4, "TFL3")      ? "TensorFlow Lite"
                         : has(0, "\x89HDF") ? "Keras"
                         : has(0, "ftrt")    ? "TensorRT"
                                             : nullptr;
    if (format)
        throw BadModel(c10::str("it is a model for ", format,
                                "; convert it to ONNX, or write the PyTorch model that it came "
                                "from with saccade.export"));
    throw BadModel("it is not a model in a format that saccade reads; write one with "
                   "saccade.export or torch.export.save");
}

[[noreturn]] void refuse_other_archive(const std::vector<std::string> &names) {
    auto has = [&](std::string_view start) {
        return std::ranges::any_of(
            names, [&](const std::string &name) { return name.starts_with(start); });
    };
    if (has("bytecode.pkl")) refuse_bytecode();
    if (has("data/aotinductor/"))
        throw BadModel("it has no compiled model named 'model'; package one with "
                       "torch._inductor.aoti_compile_and_package");
    throw BadModel(c10::str(
        "it is a state dict or a pickled model from torch.save, and has no graph; ", how_to_export,
        ". For one of Ultralytics', run yolo export format=onnx model=FILE"));
}

} // namespace

std::string Archive::read(const std::string &member) const {
    auto [data, size] = reader->getRecord(member);
    return {static_cast<const char *>(data.get()), size};
}

std::string Archive::read_compiled(std::string_view ending) const {
    std::string members;
    for (const std::string &name : reader->getAllRecords())
        if (name.starts_with(compiled_folder) && name.ends_with(ending)) members += read(name);
    return members;
}

Archive open_archive(std::string_view bytes) {
    if (!bytes.starts_with("PK")) refuse_other_file(bytes);
    Archive archive = {bytes, std::make_shared<BoundedSource>(bytes)};
    archive.reader = open_reader(archive);
    std::vector<std::string> names = archive.reader->getAllRecords();
    archive.compiled = std::ranges::any_of(
        names, [](const std::string &name) { return name.starts_with(compiled_folder); });
    if (!archive.compiled &&
        (!archive.reader->hasRecord("constants.pkl") || std::ranges::none_of(names, is_code)))
        refuse_other_archive(names);
    const char *manifest = "extra/saccade.json";
    if (archive.reader->hasRecord(manifest)) archive.manifest = archive.read(manifest);
    if (archive.compiled) archive.code = archive.read_compiled(".cpp");
    for (const std::string &name : names)
        if (is_code(name)) archive.code += archive.read(name);
    archive.hash = hash_members(*archive.reader);
    return archive;
}

} // namespace saccade
