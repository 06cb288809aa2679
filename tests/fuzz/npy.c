/* An array that is accepted is the same after it has been written and read again. */
#include "proto/array/npy.h"
#include "tests/fuzz/fuzz.h"

static void require_round_trip(const struct tensor *tensor) {
    struct buffer file = {0};
    struct tensor again;
    struct error error;
    npy_write_header(&file, tensor);
    buffer_append(&file, tensor->data, tensor_bytes(tensor));
    REQUIRE(npy_read((uint8_t *)file.data, file.size, fuzz_allocator(), &again, &error) == ST_OK);
    REQUIRE(tensor_same_layout(tensor, &again));
    REQUIRE(memcmp(tensor->data, again.data, tensor_bytes(tensor)) == 0);
    tensor_free(&again);
    buffer_free(&file);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (!npy_recognise(data, size)) return 0;
    struct tensor tensor;
    struct error error;
    enum status status = npy_read(data, size, fuzz_allocator(), &tensor, &error);
    if (status == ST_OK)
        require_round_trip(&tensor);
    else
        require_refusal(status, &error);
    tensor_free(&tensor);
    return 0;
}
