// A model's file in memory, read without running any of it.
#pragma once

#include <caffe2/serialize/inline_container.h>

#include <memory>
#include <string>
#include <string_view>

namespace saccade {

constexpr std::string_view compiled_folder = "data/aotinductor/model/";

// Borrows the bytes.
struct Archive {
    std::string_view bytes;
    std::shared_ptr<caffe2::serialize::ReadAdapterInterface> source;
    std::unique_ptr<caffe2::serialize::PyTorchStreamReader> reader;
    bool compiled = false; // by AOTInductor; otherwise it is TorchScript
    std::string manifest;
    std::string code; // all of its TorchScript, or of its C++
    uint64_t hash = 0;

    std::string read(const std::string &member) const;
    // The compiled model's members whose names end so, joined.
    std::string read_compiled(std::string_view ending) const;
};

constexpr const char *without_mobile_step = "save the model with torch.jit.save, without that step";

// Throws BadModel, saying what the file is instead, unless it can be served.
Archive open_archive(std::string_view bytes);

} // namespace saccade
