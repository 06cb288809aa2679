/* More bytes never change whether a body is a video. */
#include "proto/video/container.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    struct container container;
    struct slice body = {(const char *)data, size};
    enum recognition whole = container_recognise(body, true, true, &container);
    enum recognition half =
        container_recognise((struct slice){body.data, size / 2}, false, true, &container);
    REQUIRE(whole != RECOGNISED_NOT_YET && (half == RECOGNISED_NOT_YET || half == whole));
    return 0;
}
