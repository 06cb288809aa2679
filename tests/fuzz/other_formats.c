#include "proto/image/other_formats.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    struct other_format formats[] = {lookalike_format(data, size), other_format(data, size)};
    for (int i = 0; i < LENGTH(formats); i++) REQUIRE(formats[i].name || !formats[i].remedy);
    return 0;
}
