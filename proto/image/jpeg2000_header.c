#include "proto/image/jpeg2000_header.h"

#include "proto/image/decoder.h"

#include <math.h>

#define FORMAT "JPEG 2000"

enum { SOC = 0xFF4F, SIZ = 0xFF51, COD = 0xFF52, COC = 0xFF53, POC = 0xFF5F, NLT = 0xFF76 };
enum { SOT = 0xFF90, SOD = 0xFF93, EOC = 0xFFD9 };
enum { MAX_LEVELS = 32, MAX_BITS = 31, MAX_TILES = 65535, MAX_MARKERS = 1 << 20 };

static enum status refuse_kind(const char *kind, struct error *error) {
    return FAIL(error, ST_UNSUPPORTED_FORMAT,
                "the " FORMAT " file has %s, which is not read; send a TIFF or a PNG", kind);
}

/* The most costly choices that any tile or component makes. */
struct coding {
    double tile_width, tile_height;
    uint64_t layers, levels, progressions, markers;
    unsigned block[2];                    /* the exponents of a code block's sides */
    unsigned precinct[MAX_LEVELS + 1][2]; /* and a precinct's, from the full resolution down */
};

static void lower_to(unsigned *least, uint64_t value) {
    if (value < *least) *least = (unsigned)value;
}

static void read_style(struct cursor style, bool has_precincts, struct coding *coding) {
    uint64_t levels = take(&style, 1);
    if (levels > MAX_LEVELS) return; /* OpenJPEG refuses it. */
    if (levels > coding->levels) coding->levels = levels;
    for (int axis = 0; axis < 2; axis++) lower_to(&coding->block[axis], take(&style, 1) + 2);
    take(&style, 2);
    for (uint64_t i = 0; has_precincts && i <= levels; i++) {
        uint64_t sides = take(&style, 1);
        lower_to(&coding->precinct[levels - i][0], sides & 15);
        lower_to(&coding->precinct[levels - i][1], sides >> 4);
    }
}

/* Up to and including the marker `last`. */
static enum status read_markers(struct cursor *stream, uint64_t last, struct coding *coding,
                                struct error *error) {
    for (uint64_t marker; (marker = take(stream, 2)) != last;) {
        uint64_t length = take(stream, 2);
        if (stream->overrun) return FAIL_CUT_SHORT(error, FORMAT);
        if (marker < 0xFF00 || length < 2 || marker == SIZ || ++coding->markers > MAX_MARKERS)
            return FAIL_DAMAGED(error, FORMAT, "its markers do not fit together");
        struct cursor body = take_bytes(stream, length - 2);
        if (marker == NLT) return refuse_kind("floating-point samples", error);
        if (marker == POC && body.size / 7 > coding->progressions)
            coding->progressions = body.size / 7;
        if (marker == COC) read_style(skipping(body, 2), number_at(body, 1, 1) & 1, coding);
        if (marker != COD) continue;
        if (number_at(body, 2, 2) > coding->layers) coding->layers = number_at(body, 2, 2);
        read_style(skipping(body, 5), number_at(body, 0, 1) & 1, coding);
    }
    return ST_OK;
}

/* OpenJPEG would leave a missing tile black. */
static enum status read_tiles(struct cursor stream, uint64_t tiles, struct coding *coding,
                              struct error *error) {
    enum { SOT_BYTES = 12 };
    uint8_t seen[MAX_TILES / 8 + 1] = {0};
    uint64_t count = 0;
    for (uint64_t marker = SOT; marker != EOC; marker = take(&stream, 2)) {
        uint64_t index = number_at(stream, 2, 2);
        uint64_t length = number_at(stream, 4, 4);
        take_bytes(&stream, SOT_BYTES - 2);
        if (stream.overrun || stream.size < 2) return FAIL_CUT_SHORT(error, FORMAT);
        if (marker != SOT || index >= tiles || (length && length < SOT_BYTES))
            return FAIL_DAMAGED(error, FORMAT, "its tiles do not fit together");
        struct cursor part = take_bytes(&stream, length ? length - SOT_BYTES : stream.size - 2);
        if (!length && number_at(stream, 0, 2) != EOC) return FAIL_CUT_SHORT(error, FORMAT);
        if (part.size) TRY(read_markers(&part, SOD, coding, error));
        count += !(seen[index / 8] >> index % 8 & 1);
        seen[index / 8] |= 1 << index % 8;
        coding->markers++;
    }
    return count == tiles ? ST_OK : FAIL_CUT_SHORT(error, FORMAT);
}

static double cells(double side, unsigned exponent) {
    return ceil(ldexp(side, -(int)exponent));
}

static enum status check_work(const struct decode_request *request, const struct coding *coding,
                              struct jpeg2000_header *header, struct error *error) {
    enum { SPARE = 1 << 22 };
    double precincts = 0;
    double blocks = 0;
    for (unsigned level = 0; level <= coding->levels; level++) {
        const unsigned *precinct = coding->precinct[level];
        double width = cells(coding->tile_width, level);
        double height = cells(coding->tile_height, level);
        unsigned block[2] = {coding->block[0], coding->block[1]};
        for (int axis = 0; axis < 2; axis++)
            lower_to(&block[axis], precinct[axis] ? precinct[axis] - 1 : 0);
        precincts += cells(width, precinct[0]) * cells(height, precinct[1]);
        blocks += 4 * cells(width / 2, block[0]) * cells(height / 2, block[1]);
    }
    precincts *= header->components;
    blocks *= header->components;
    double tiles = (double)header->tiles;
    double layers = (double)coding->layers;
    /* A packet takes at least a byte, and names each block of its precinct. */
    double packets = tiles * precincts * layers * (double)coding->progressions;
    if (packets > 32.0 * (double)request->size + SPARE ||
        tiles * blocks * (layers + 16) > 4.0 * (double)header->samples + 4 * SPARE)
        return FAIL(error, ST_TOO_MANY_PIXELS,
                    "the tiles, precincts and layers of the " FORMAT " are far more than its "
                    "picture needs; save it again with the usual settings");
    double packet_table = 2 * layers * (double)(coding->levels + 1) * precincts;
    header->index_bytes =
        (uint64_t)(tiles * (10240 + 1536.0 * header->components) + 768 * precincts +
                   (400 + 32 * layers) * blocks + packet_table) +
        32 * coding->markers + request->size;
    return ST_OK;
}

static void read_depth(uint64_t depth, struct jpeg2000_channel *channel) {
    channel->bits = (int)(depth & 127) + 1;
    channel->is_signed = depth >> 7;
}

static enum status read_size(struct cursor size, uint64_t max_pixels, struct coding *coding,
                             struct jpeg2000_header *header, struct error *error) {
    header->has_extensions = take(&size, 2) >> 15;
    uint64_t end[2], start[2], tile[2], tile_start[2];
    uint64_t *fields[] = {end, start, tile, tile_start};
    for (int i = 0; i < 8; i++) fields[i / 2][i % 2] = take(&size, 4);
    header->tiles = 1;
    for (int axis = 0; axis < 2; axis++) {
        if (end[axis] <= start[axis] || !tile[axis] || tile_start[axis] > start[axis])
            return FAIL_DAMAGED(error, FORMAT, "a side is 0");
        header->tiles *= (end[axis] - tile_start[axis] - 1) / tile[axis] + 1;
    }
    header->left = (uint32_t)start[0];
    header->top = (uint32_t)start[1];
    header->width = (uint32_t)(end[0] - start[0]);
    header->height = (uint32_t)(end[1] - start[1]);
    TRY(image_check_size(header->width, header->height, max_pixels, error));
    coding->tile_width = fmin((double)tile[0], header->width);
    coding->tile_height = fmin((double)tile[1], header->height);
    int count = header->channel_count = header->components = (int)take(&size, 2);
    if (count > JPEG2000_MAX_CHANNELS) return refuse_kind("over 256 components", error);
    for (int i = 0; i < count; i++) {
        struct jpeg2000_channel *channel = &header->channels[i];
        *channel = (struct jpeg2000_channel){i};
        read_depth(take(&size, 1), channel);
        channel->step_x = (int)take(&size, 1);
        channel->step_y = (int)take(&size, 1);
        if (!channel->step_x || !channel->step_y) count = 0;
        if (channel->bits > MAX_BITS) return refuse_kind("samples of over 31 bits", error);
    }
    if (!count || header->tiles > MAX_TILES)
        return FAIL_DAMAGED(error, FORMAT, "its components or tiles are impossible");
    header->samples = (uint64_t)header->width * header->height * count;
    header->tile_samples = (uint64_t)(coding->tile_width * coding->tile_height) * count;
    return ST_OK;
}

static enum status read_codestream(const struct decode_request *request,
                                   struct jpeg2000_header *header, struct error *error) {
    struct cursor stream = header->codestream;
    uint64_t start = take(&stream, 4);
    struct cursor size = take_bytes(&stream, take(&stream, 2) - 2);
    if (stream.overrun) return FAIL_CUT_SHORT(error, FORMAT);
    if (start != ((uint64_t)SOC << 16 | SIZ))
        return FAIL_DAMAGED(error, FORMAT, "its codestream has no header");
    struct coding coding = {.layers = 1, .progressions = 1, .block = {10, 10}};
    for (int i = 0; i <= MAX_LEVELS; i++) coding.precinct[i][0] = coding.precinct[i][1] = 15;
    TRY(read_size(size, request->max_pixels, &coding, header, error));
    TRY(read_markers(&stream, SOT, &coding, error));
    TRY(read_tiles(stream, header->tiles, &coding, error));
    return check_work(request, &coding, header, error);
}

static enum status read_space(struct cursor colr, struct jpeg2000_header *header,
                              struct error *error) {
    enum { ENUMERATED = 1, PROFILE_SPACE_OFFSET = 3 + 16 };
    if (number_at(colr, 0, 1) != ENUMERATED) {
        struct cursor rest = skipping(colr, PROFILE_SPACE_OFFSET);
        struct box space = {take_bytes(&rest, 4).at};
        if (is_type(&space, "CMYK")) header->space = SPACE_CMYK;
        return is_type(&space, "Lab ") ? refuse_kind("Lab colour", error) : ST_OK;
    }
    switch (number_at(colr, 3, 4)) {
    case 0: break; /* OpenJPEG writes this where it is told none. */
    case 12: header->space = SPACE_CMYK; break;
    case 14: return refuse_kind("Lab colour", error);
    case 15:
    case 17: header->space = SPACE_GRAY; break;
    case 16:
    case 21: header->space = SPACE_RGB; break;
    case 18: header->space = SPACE_YCC; break;
    default: return refuse_kind("a colour space other than gray, RGB, sYCC and CMYK", error);
    }
    return ST_OK;
}

static enum status read_palette(struct cursor pclr, struct cursor cmap,
                                struct jpeg2000_header *header, struct error *error) {
    header->palette_entries = take(&pclr, 2);
    struct cursor depths = take_bytes(&pclr, take(&pclr, 1));
    size_t offsets[UINT8_MAX];
    for (size_t i = 0; i < depths.size; i++) {
        offsets[i] = header->palette_entry_bytes;
        header->palette_entry_bytes += (depths.at[i] & 127) / 8 + 1;
    }
    header->palette = take_bytes(&pclr, header->palette_entries * header->palette_entry_bytes);
    size_t count = cmap.size / 4;
    if (!header->palette.size || !count || count > JPEG2000_MAX_CHANNELS)
        return FAIL_DAMAGED(error, FORMAT, "its palette is incomplete");
    struct jpeg2000_channel mapped[JPEG2000_MAX_CHANNELS];
    for (size_t i = 0; i < count; i++) {
        uint64_t component = take(&cmap, 2);
        bool is_indexed = take(&cmap, 1);
        uint64_t column = take(&cmap, 1);
        if (component >= (uint64_t)header->components || (is_indexed && column >= depths.size))
            return FAIL_DAMAGED(error, FORMAT, "its palette does not fit its components");
        mapped[i] = header->channels[component];
        if (!is_indexed) continue;
        mapped[i].is_indexed = true;
        mapped[i].palette_offset = offsets[column];
        read_depth(depths.at[column], &mapped[i]);
        if (mapped[i].bits > MAX_BITS) return refuse_kind("samples of over 31 bits", error);
    }
    memcpy(header->channels, mapped, count * sizeof *mapped);
    header->channel_count = (int)count;
    if (header->space == SPACE_GRAY) header->space = SPACE_UNNAMED; /* as Pillow writes it */
    return ST_OK;
}

/* Puts the colours first, in their order, and then alpha. */
static void order_channels(struct cursor cdef, struct jpeg2000_header *header) {
    enum { COLOR, OPACITY, PREMULTIPLIED_OPACITY, LAST = 1 << 16 };
    int count = header->channel_count;
    uint64_t ranks[JPEG2000_MAX_CHANNELS];
    for (int i = 0; i < count; i++) ranks[i] = LAST + 1;
    for (uint64_t entries = take(&cdef, 2); entries && cdef.size; entries--) {
        uint64_t channel = take(&cdef, 2);
        uint64_t type = take(&cdef, 2);
        uint64_t color = take(&cdef, 2);
        if (channel >= (uint64_t)count || type > PREMULTIPLIED_OPACITY) continue;
        ranks[channel] = type == COLOR ? color : LAST;
        header->premultiplied |= type == PREMULTIPLIED_OPACITY;
    }
    for (int i = 1; i < count; i++)
        for (int j = i; j > 0 && ranks[j] < ranks[j - 1]; j--) {
            struct jpeg2000_channel channel = header->channels[j];
            uint64_t rank = ranks[j];
            header->channels[j] = header->channels[j - 1];
            ranks[j] = ranks[j - 1];
            header->channels[j - 1] = channel;
            ranks[j - 1] = rank;
        }
}

enum status jpeg2000_read_header(const struct decode_request *request,
                                 struct jpeg2000_header *header, struct error *error) {
    struct cursor file = {request->data, request->size};
    *header = (struct jpeg2000_header){file, .frames = 1};
    if (number_at(file, 0, 2) == SOC) return read_codestream(request, header, error);

    header->codestream = find_box(file, "jp2c");
    if (!header->codestream.size && count_boxes(file, "ftbl"))
        return refuse_kind("its codestream in fragments", error);
    TRY(read_codestream(request, header, error));
    header->frames = (int)fmin((double)count_boxes(file, "jp2c"), INT32_MAX);
    struct cursor boxes = find_box(file, "jp2h");
    TRY(read_space(find_box(boxes, "colr"), header, error));
    struct cursor pclr = find_box(boxes, "pclr");
    if (pclr.size) TRY(read_palette(pclr, find_box(boxes, "cmap"), header, error));
    order_channels(find_box(boxes, "cdef"), header);
    return ST_OK;
}
