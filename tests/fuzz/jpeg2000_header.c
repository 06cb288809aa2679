#include "proto/image/jpeg2000_header.h"
#include "tests/fuzz/image.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    struct jpeg2000_header header;
    struct error error = {0};
    enum status status = jpeg2000_read_header(&(struct decode_request){data, size, FUZZ_MAX_PIXELS},
                                              &header, &error);
    if (status != ST_OK) {
        require_refusal(status, &error);
        return 0;
    }
    uint64_t pixels = (uint64_t)header.width * header.height;
    REQUIRE(pixels >= 1 && pixels <= FUZZ_MAX_PIXELS && header.frames >= 1);
    REQUIRE(header.channel_count >= 1 && header.channel_count <= JPEG2000_MAX_CHANNELS);
    for (int i = 0; i < header.channel_count; i++) {
        const struct jpeg2000_channel *channel = &header.channels[i];
        REQUIRE(channel->component < header.components && channel->bits >= 1 && channel->bits < 32);
        REQUIRE(!channel->is_indexed || channel->palette_offset < header.palette_entry_bytes);
    }
    return 0;
}
