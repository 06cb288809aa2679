/* Gzip data, of one file or of a stream, reads the same however it is split. */
#include "tests/fuzz/streams.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    require_any_split_agrees((struct slice){(const char *)data, size}, "");
    return 0;
}
