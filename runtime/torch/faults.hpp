// Exceptions, as statuses and sentences.
#pragma once

#include "runtime/torch/c_api.hpp"

#include <exception>
#include <initializer_list>
#include <string_view>

namespace saccade {

bool mentions(std::string_view text, std::initializer_list<std::string_view> phrases);

// Gives `otherwise` unless the exception shows more.
status report_fault(const std::exception &fault, status otherwise, error *error);

bool is_lack_of_memory(const std::exception &fault);

} // namespace saccade
