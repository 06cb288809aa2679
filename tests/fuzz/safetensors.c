#include "proto/array/safetensors.h"
#include "tests/fuzz/arrays.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (!safetensors_recognise(data, size)) return 0;
    require_round_trip(data, size, safetensors_write);

    /* Again with the header's length mended, or few changes to that length would get through. */
    uint8_t *mended = malloc(size);
    REQUIRE(mended);
    memcpy(mended, data, size);
    const uint8_t *last_brace = memrchr(data + 8, '}', size - 8);
    if (last_brace) {
        memcpy(mended, &(uint64_t){last_brace + 1 - (data + 8)}, 8);
        require_round_trip(mended, size, safetensors_write);
    }
    free(mended);
    return 0;
}
