/* A ModelInferRequest, as it is looked at first and then read. The first byte is its coding. */
#include "proto/grpc/infer_request.h"
#include "tests/fuzz/oip.h"

#include "inference.pb-c.h"

/* The model that runs must be the one that protobuf-c reads from all of the message. */
static void require_same_model(struct slice message, const struct infer_start *start) {
    Inference__ModelInferRequest *whole =
        inference__model_infer_request__unpack(NULL, message.size, (const uint8_t *)message.data);
    if (!whole) return;
    REQUIRE(strncmp(whole->model_name, start->model.data, start->model.size) == 0);
    REQUIRE(strlen(whole->model_version) ==
            (start->version.size ? strnlen(start->version.data, start->version.size) : 0));
    inference__model_infer_request__free_unpacked(whole, NULL);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    enum { MAX_INFLATED_BYTES = 1 << 16 };
    if (!size) return 0;
    enum content_coding coding = data[0] % CODING_COUNT;
    struct slice rest = {(const char *)data + 1, size - 1};
    struct buffer body = {fuzz_allocator()};
    struct oip_request request = {0};
    struct infer_start start;
    struct error error;
    buffer_append(&body, rest.data, rest.size);
    struct slice first = slice_take(&rest, INFER_START_BYTES);
    enum status status = infer_request_peek(first, !rest.size, coding, &start, &error);
    if (status == ST_OK) status = content_decode(&body, coding, MAX_INFLATED_BYTES, &error);
    struct slice message = {body.data, body.size};
    REQUIRE(infer_request_parsed_bytes(message) <= message.size);
    if (status == ST_OK) status = infer_request_read(message, fuzz_allocator(), &request, &error);
    if (status == ST_OK) require_same_model(message, &start);
    finish_oip_request(&request, status, &error);
    buffer_free(&body);
    return 0;
}
