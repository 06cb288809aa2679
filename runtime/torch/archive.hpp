// A TorchScript file in memory, read without running any of it.
#pragma once

#include <caffe2/serialize/read_adapter_interface.h>

#include <memory>
#include <string>
#include <string_view>

namespace saccade {

struct Archive {
    std::shared_ptr<caffe2::serialize::ReadAdapterInterface> source; // borrows the bytes
    std::string manifest;
    uint64_t hash = 0;
};

// Throws BadModel, saying what the file is instead, unless it is TorchScript.
Archive open_archive(std::string_view bytes);

} // namespace saccade
