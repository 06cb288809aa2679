/* The zip reader too. Some seeds have zeros for checksums, so that changed contents get through. */
#include "proto/array/npz.h"
#include "proto/archive/zip.h"
#include "tests/fuzz/arrays.h"

/* What can all be extracted is not damaged, and what is said to be damaged is. */
static void require_one_verdict(const uint8_t *data, size_t size) {
    struct zip zip;
    struct error error;
    if (zip_open(data, size, &zip, &error) != ST_OK) return;
    bool whole = true;
    bool damaged = false;
    for (struct zip_member member; zip_next(&zip, &member);) {
        if (member.size > FUZZ_MAX_ARRAY_BYTES) return;
        struct buffer contents = {.allocator = fuzz_allocator()};
        bool extracted = zip_extract(&member, FUZZ_MAX_ARRAY_BYTES, &contents, &error) == ST_OK;
        REQUIRE(contents.size == (extracted ? member.size : 0));
        whole &= extracted;
        damaged |= !extracted && strstr(error.message, "damaged");
        buffer_free(&contents);
    }
    REQUIRE(zip_has_damaged_member(data, size) ? !whole : !damaged);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (!zip_recognise(data, size)) return 0;
    require_one_verdict(data, size);
    require_round_trip(data, size, npz_write);
    return 0;
}
