// cJSON's tree, with an owner.
#pragma once

#include <cJSON.h>

#include <memory>

namespace saccade {

using Json = std::unique_ptr<cJSON, decltype(&cJSON_Delete)>;

// The first value in the text. Null if there is none, or no text.
inline Json parse_json(const char *text) {
    return {text ? cJSON_Parse(text) : nullptr, cJSON_Delete};
}

} // namespace saccade
