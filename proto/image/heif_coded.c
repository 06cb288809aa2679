#include "proto/image/heif_coded.h"

/* Reading past the end gives zeros. */
struct bits {
    struct cursor bytes;
    bool escaped; /* HEVC puts a 3 after two zero bytes */
    unsigned byte, left, zeros;
};

static uint32_t take_bit(struct bits *bits) {
    if (!bits->left) {
        bits->byte = (unsigned)take(&bits->bytes, 1);
        if (bits->escaped && bits->zeros >= 2 && bits->byte == 3) {
            bits->byte = (unsigned)take(&bits->bytes, 1);
            bits->zeros = 0;
        }
        bits->zeros = bits->byte ? 0 : bits->zeros + 1;
        bits->left = 8;
    }
    return bits->byte >> --bits->left & 1;
}

/* Gives the last 32 of them. */
static uint32_t take_bits(struct bits *bits, unsigned count) {
    uint32_t value = 0;
    while (count--) value = value << 1 | take_bit(bits);
    return value;
}

static uint32_t take_golomb(struct bits *bits) {
    unsigned zeros = 0;
    while (!take_bit(bits))
        if (++zeros == 32) return UINT32_MAX;
    return (1U << zeros) - 1 + take_bits(bits, zeros);
}

enum chroma { CHROMA_NONE, CHROMA_420, CHROMA_422, CHROMA_444 };

static void note_format(struct coded_picture *coded, uint64_t width, uint64_t height,
                        unsigned chroma, bool deep) {
    static const int half_bytes[] = {2, 3, 4, 6};
    int bytes = half_bytes[chroma < CHROMA_444 ? chroma : CHROMA_444] * (1 + deep);
    if (width > coded->width) coded->width = width;
    if (height > coded->height) coded->height = height;
    if (bytes > coded->half_bytes) coded->half_bytes = bytes;
}

/* H.265, 7.3.2.2 */
static void read_hevc_sequence(struct bits *bits, struct coded_picture *coded) {
    enum { PROFILE_BITS = 88, LEVEL_BITS = 8 };
    unsigned sublayers = take_bits(bits, 8) >> 1 & 7;
    take_bits(bits, PROFILE_BITS + LEVEL_BITS);
    unsigned sublayer_bits = sublayers ? 2 * (8 - sublayers) : 0;
    for (unsigned i = 0; i < sublayers; i++) {
        sublayer_bits += take_bit(bits) * PROFILE_BITS;
        sublayer_bits += take_bit(bits) * LEVEL_BITS;
    }
    take_bits(bits, sublayer_bits);
    take_golomb(bits);
    unsigned chroma = take_golomb(bits);
    if (chroma == CHROMA_444) take_bit(bits);
    uint64_t width = take_golomb(bits);
    uint64_t height = take_golomb(bits);
    for (unsigned margins = 4 * take_bit(bits); margins; margins--) take_golomb(bits);
    bool deep = take_golomb(bits);
    deep |= take_golomb(bits) != 0;
    note_format(coded, width, height, chroma, deep);
}

static void read_hevc_unit(struct cursor unit, struct coded_picture *coded) {
    enum { FIRST_NON_SLICE = 32, SEQUENCE_PARAMETERS = 33 };
    uint64_t header = take(&unit, 2);
    uint64_t type = header >> 9 & 63;
    if (header >> 3 & 63) return; /* Only the base layer is decoded. */
    struct bits bits = {unit, .escaped = true};
    if (type == SEQUENCE_PARAMETERS) read_hevc_sequence(&bits, coded);
    if (type < FIRST_NON_SLICE) coded->pictures += take_bit(&bits);
}

void hevc_survey(struct cursor configuration, struct cursor data, struct coded_picture *coded) {
    configuration = skipping(configuration, 21);
    size_t length_bytes = (take(&configuration, 1) & 3) + 1;
    for (uint64_t arrays = take(&configuration, 1); arrays; arrays--)
        for (uint64_t units = take(&configuration, 3) & 0xFFFF; units && configuration.size;
             units--)
            read_hevc_unit(take_bytes(&configuration, take(&configuration, 2)), coded);
    while (data.size) read_hevc_unit(take_bytes(&data, take(&data, length_bytes)), coded);
}

static void skip_av1_operating_points(struct bits *bits) {
    unsigned delay_bits = 0;
    if (take_bit(bits)) { /* timing */
        take_bits(bits, 64);
        if (take_bit(bits)) take_golomb(bits);
        if (take_bit(bits)) {
            delay_bits = take_bits(bits, 5) + 1;
            take_bits(bits, 42);
        }
    }
    bool has_display_delay = take_bit(bits);
    for (unsigned points = take_bits(bits, 5) + 1; points; points--) {
        take_bits(bits, 12);
        if (take_bits(bits, 5) > 7) take_bit(bits);
        if (delay_bits && take_bit(bits)) take_bits(bits, 2 * delay_bits + 1);
        if (has_display_delay && take_bit(bits)) take_bits(bits, 4);
    }
}

static void skip_av1_video_tools(struct bits *bits) {
    if (take_bit(bits)) take_bits(bits, 7); /* frame numbers */
    take_bits(bits, 7);
    bool has_order_hints = take_bit(bits);
    if (has_order_hints) take_bits(bits, 2);
    bool has_screen_tools = take_bit(bits);
    if (!has_screen_tools) has_screen_tools = take_bit(bits);
    if (has_screen_tools && !take_bit(bits)) take_bit(bits);
    if (has_order_hints) take_bits(bits, 3);
}

/* AV1, 5.5 */
static void read_av1_sequence(struct bits *bits, struct coded_picture *coded) {
    unsigned profile = take_bits(bits, 3);
    bool is_reduced = take_bits(bits, 2) & 1;
    if (is_reduced)
        take_bits(bits, 5);
    else
        skip_av1_operating_points(bits);
    unsigned width_bits = take_bits(bits, 4) + 1;
    unsigned height_bits = take_bits(bits, 4) + 1;
    uint64_t width = take_bits(bits, width_bits) + 1;
    uint64_t height = take_bits(bits, height_bits) + 1;
    if (is_reduced)
        take_bits(bits, 3);
    else
        skip_av1_video_tools(bits);
    take_bits(bits, 3);
    bool deep = take_bit(bits);
    unsigned chroma = profile ? CHROMA_444 : take_bit(bits) ? CHROMA_NONE : CHROMA_420;
    note_format(coded, width, height, chroma, deep);
}

static uint64_t take_leb128(struct cursor *data) {
    uint64_t value = 0;
    for (int shift = 0; shift < 56; shift += 7) {
        uint64_t byte = take(data, 1);
        value |= (byte & 127) << shift;
        if (byte < 128) break;
    }
    return value;
}

void av1_survey(struct cursor data, struct coded_picture *coded) {
    enum { SEQUENCE_HEADER = 1, FRAME_HEADER = 3, FRAME = 6, HAS_SIZE = 2, HAS_EXTENSION = 4 };
    while (data.size) {
        uint64_t header = take(&data, 1);
        uint64_t type = header >> 3 & 15;
        if (header & HAS_EXTENSION) take(&data, 1);
        uint64_t size = header & HAS_SIZE ? take_leb128(&data) : data.size;
        struct bits bits = {take_bytes(&data, size)};
        if (type == SEQUENCE_HEADER) read_av1_sequence(&bits, coded);
        coded->pictures += type == FRAME_HEADER || type == FRAME;
    }
}
