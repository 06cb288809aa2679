#include "tests/fuzz/image.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (pnm_recognise(data, size)) fuzz_decoder(decode_pnm, data, size);
    return 0;
}
