/* A tar reads the same however it is split. */
#include "proto/archive/tar.h"
#include "tests/fuzz/streams.h"

enum { CHECKSUM_AT = 148, CHECKSUM_BYTES = 8 };

/* A changed header would only ever fail its checksum, so one that begins with a 0 is mended. */
static void mend_checksum(char *block) {
    unsigned sum = 0;
    if (block[CHECKSUM_AT] != '0') return;
    memset(block + CHECKSUM_AT, ' ', CHECKSUM_BYTES);
    for (int i = 0; i < TAR_BLOCK_BYTES; i++) sum += (unsigned char)block[i];
    snprintf(block + CHECKSUM_AT, CHECKSUM_BYTES, "%06o", sum);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    char *tar = fuzz_text(data, size);
    for (size_t at = 0; at + TAR_BLOCK_BYTES <= size; at += TAR_BLOCK_BYTES)
        mend_checksum(tar + at);
    require_any_split_agrees((struct slice){tar, size}, "");
    free(tar);
    return 0;
}
