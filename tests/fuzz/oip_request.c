/* The JSON ends at the first NUL, and the binary tensors follow it. */
#include "tests/fuzz/oip.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    struct slice tail = {(const char *)data, size};
    struct slice json = slice_take(&tail, strnlen(tail.data, size));
    slice_take(&tail, 1);
    struct oip_request request = {0};
    struct error error;
    enum status status = oip_request_read(json, tail, fuzz_allocator(), &request, &error);
    finish_oip_request(&request, status, &error);
    return 0;
}
