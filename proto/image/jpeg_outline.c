#include "proto/image/jpeg_outline.h"

#include "proto/image/exif.h"

enum { BLOCK_SIDE = 8, LAST_COEFFICIENT = 63 };

static bool is_frame_header(int marker) {
    return ((marker & 0xF0) == MARKER_BASELINE && marker != MARKER_HUFFMAN && marker != 0xC8 &&
            marker != MARKER_CONDITIONING) ||
           marker == MARKER_HIERARCHY || marker == MARKER_JPEG_LS;
}

static uint64_t blocks_along(int pixels, int samples, int most_samples) {
    int unit = BLOCK_SIDE * most_samples;
    return (pixels * samples + unit - 1) / unit;
}

static void read_frame(struct jpeg_outline *outline, int marker, const uint8_t *data, size_t size) {
    outline->process = marker;
    outline->precision = data[0];
    outline->height = data[1] << 8 | data[2];
    outline->width = data[3] << 8 | data[4];
    outline->components = data[5];
    size_t count = data[5];
    if (count > JPEG_MAX_COMPONENTS || size < 6 + 3 * count) return;
    int most_across = 1;
    int most_down = 1;
    for (size_t i = 0; i < count; i++) {
        int sampling = data[7 + 3 * i];
        if (sampling >> 4 > most_across) most_across = sampling >> 4;
        if ((sampling & 15) > most_down) most_down = sampling & 15;
    }
    for (size_t i = 0; i < count; i++) {
        int sampling = data[7 + 3 * i];
        uint64_t blocks = blocks_along(outline->width, sampling >> 4, most_across) *
                          blocks_along(outline->height, sampling & 15, most_down);
        outline->parts[i] = (struct jpeg_component){data[6 + 3 * i], blocks};
        outline->frame_blocks += blocks;
    }
}

static bool is_scan_header(const uint8_t *data, size_t size) {
    return size >= 6 && data[0] <= JPEG_MAX_COMPONENTS && size == 4 + 2 * (size_t)data[0];
}

/* A sequential scan holds every coefficient, whatever its header says. */
static void read_scan(struct jpeg_outline *outline, const uint8_t *data, size_t size) {
    const uint8_t *range = data + size - 3;
    bool is_progressive = jpeg_is_progressive(outline);
    int first = is_progressive ? range[0] & LAST_COEFFICIENT : 0;
    int last = is_progressive ? range[1] & LAST_COEFFICIENT : LAST_COEFFICIENT;
    bool refines = is_progressive && range[2] >> 4;
    bool finishes = !is_progressive || !(range[2] & 15);
    uint64_t coefficients = UINT64_MAX << first & UINT64_MAX >> (LAST_COEFFICIENT - last);
    outline->refines_averages = refines && !last;
    outline->has_every_scan = outline->frame_blocks > 0;
    unsigned taken = 0; /* Some writers give all components one number. */
    for (int i = 0; i < outline->components && i < JPEG_MAX_COMPONENTS; i++) {
        struct jpeg_component *part = &outline->parts[i];
        for (size_t listed = 0; listed < data[0]; listed++) {
            if (taken >> listed & 1 || data[1 + 2 * listed] != part->id) continue;
            taken |= 1U << listed;
            outline->repeats_a_scan |= !refines && coefficients && !(coefficients & ~part->begun);
            outline->scanned_blocks += part->blocks;
            part->begun |= coefficients;
            if (finishes) part->finished |= coefficients;
            break;
        }
        outline->has_every_scan &= part->finished == UINT64_MAX;
    }
}

static void read_segment(struct jpeg_outline *outline, struct jpeg_segment segment) {
    const uint8_t *data = (const uint8_t *)segment.content.data;
    size_t size = segment.content.size;
    if (is_frame_header(segment.marker) && size >= 6 && !outline->process)
        read_frame(outline, segment.marker, data, size);
    outline->has_line_count |= segment.marker == MARKER_LINES;
    outline->is_in_scan = outline->follows_scan = segment.marker == MARKER_SCAN;
    outline->scans += outline->is_in_scan;
    if (outline->is_in_scan && is_scan_header(data, size)) read_scan(outline, data, size);
}

static const uint8_t *use(struct jpeg_outline *outline, struct slice *input, size_t bytes) {
    outline->position += slice_take(input, bytes).size;
    return (const uint8_t *)input->data;
}

/* A marker, or two bytes of ones. It reads three bytes. */
static inline bool is_notable(const uint8_t *at) {
    return (at[0] == 0xFF) & ((at[1] != 0) | (at[2] == 0xFF));
}

/* One byte in 200 is a stuffed 0xFF, so a search that stopped at each would be several times
 * slower. The compiler makes vectors of the inner loop. */
static size_t plain_bytes(const uint8_t *data, size_t size) {
    enum { STRIDE = 64 };
    size_t at = 0;
    for (; at + STRIDE + 2 <= size && !is_notable(data + at); at += STRIDE) {
        uint8_t found = 0;
        for (size_t i = 0; i < STRIDE; i++) found |= is_notable(data + at + i);
        if (found) break;
    }
    while (at + 2 < size && !is_notable(data + at)) at++;
    while (at + 2 >= size && at < size && data[at] != 0xFF) at++;
    return at;
}

static enum jpeg_event read_data(struct jpeg_outline *outline, struct slice *input, bool is_last) {
    for (;;) {
        size_t bytes = plain_bytes((const uint8_t *)input->data, input->size);
        const uint8_t *at = use(outline, input, bytes);
        outline->coded_bytes += bytes;
        bool is_stuffed = input->size >= 2 && !at[1];
        if (!is_last && input->size < (is_stuffed ? 4 : 2)) return JPEG_NEEDS_INPUT;
        if (!is_stuffed) {
            outline->is_in_scan = false;
            outline->scans_end = outline->position;
            return JPEG_DATA_ENDS;
        }
        bool is_ones = input->size >= 4 && at[2] == 0xFF && !at[3];
        use(outline, input, 2);
        outline->coded_bytes += 2;
        outline->has_ones |= is_ones;
        if (is_ones) return JPEG_ONES;
    }
}

static enum jpeg_event end(struct jpeg_outline *outline, enum jpeg_ending ending) {
    outline->ending = ending;
    return JPEG_ENDS;
}

/* Steps over stray bytes and padding. False if the input ends first. */
static bool find_marker(struct jpeg_outline *outline, struct slice *input) {
    const char *found = input->size ? memchr(input->data, 0xFF, input->size) : NULL;
    const uint8_t *at = use(outline, input, found ? (size_t)(found - input->data) : input->size);
    while (input->size >= 2 && at[1] == 0xFF) at = use(outline, input, 1);
    return input->size >= 2;
}

/* Once a frame has all its scans, what looks like a marker may be part of a maker's trailer. */
static bool may_follow_last_scan(struct jpeg_segment segment, struct slice rest) {
    int marker = segment.marker;
    if (marker == MARKER_SCAN)
        return is_scan_header((const uint8_t *)segment.content.data, segment.content.size);
    return slice_starts_with(rest, "\xff", 1) &&
           (marker == MARKER_HUFFMAN || marker == MARKER_CONDITIONING || marker == MARKER_COMMENT ||
            (marker >= MARKER_QUANTISATION && marker <= MARKER_RESTART_INTERVAL) ||
            (marker & 0xF0) == MARKER_APP0);
}

static enum jpeg_event take_segment(struct jpeg_outline *outline, struct slice *input, bool is_last,
                                    struct jpeg_segment *segment) {
    const uint8_t *at = (const uint8_t *)input->data;
    size_t length = input->size < 4 ? 0 : at[2] << 8 | at[3];
    size_t bytes = length < 2 ? 4 : 2 + length;
    if (input->size <= bytes && !is_last) return JPEG_NEEDS_INPUT;
    if (input->size < bytes)
        return end(outline, outline->has_every_scan ? JPEG_INTERRUPTED : JPEG_RAN_OUT);
    *segment = (struct jpeg_segment){at[1], {input->data + 4, bytes - 4}};
    if (outline->has_every_scan &&
        !may_follow_last_scan(*segment, (struct slice){input->data + bytes, input->size - bytes}))
        return end(outline, JPEG_INTERRUPTED);
    use(outline, input, bytes);
    read_segment(outline, *segment);
    return JPEG_SEGMENT;
}

enum jpeg_event jpeg_outline_step(struct jpeg_outline *outline, struct slice *input, bool is_last,
                                  struct jpeg_segment *segment) {
    while (outline->ending == JPEG_GOES_ON) {
        if (outline->is_in_scan) return read_data(outline, input, is_last);
        if (!find_marker(outline, input))
            return is_last ? end(outline, JPEG_RAN_OUT) : JPEG_NEEDS_INPUT;
        int marker = (uint8_t)input->data[1];
        if (marker == MARKER_END) {
            use(outline, input, 2);
            return end(outline, JPEG_CLOSED);
        }
        /* Stuffed bytes, restarts and the start of the image carry no length. */
        bool is_bare = marker <= 1 || (marker & 0xF8) == MARKER_FIRST_RESTART ||
                       (marker == MARKER_START && !outline->position);
        if (!is_bare && (marker < MARKER_BASELINE || marker == MARKER_START))
            return end(outline, JPEG_INTERRUPTED);
        if (!is_bare) return take_segment(outline, input, is_last, segment);
        use(outline, input, 2);
        outline->is_in_scan = outline->follows_scan;
    }
    return JPEG_ENDS;
}

struct slice jpeg_segment_xmp(struct jpeg_segment segment) {
    static const char name[] = "http://ns.adobe.com/xap/1.0/";
    if (segment.marker != MARKER_APP1 || !slice_starts_with(segment.content, name, sizeof name))
        return (struct slice){0};
    slice_take(&segment.content, sizeof name);
    return segment.content;
}

/* As in Pillow: the first EXIF block and the last XMP packet, before the first scan. */
struct jpeg_outline jpeg_read_outline(const uint8_t *start, size_t size) {
    struct jpeg_outline outline = {0};
    struct slice input = {(const char *)start, size};
    struct slice exif = {0};
    struct slice xmp = {0};
    struct jpeg_segment segment;
    for (enum jpeg_event event;
         (event = jpeg_outline_step(&outline, &input, true, &segment)) != JPEG_ENDS;) {
        if (event != JPEG_SEGMENT || segment.marker != MARKER_APP1 || outline.scans) continue;
        if (!exif.size && jpeg_segment_is_exif(segment)) exif = segment.content;
        if (jpeg_segment_xmp(segment).size) xmp = jpeg_segment_xmp(segment);
    }
    outline.orientation = exif_or_xmp_orientation((const uint8_t *)exif.data, exif.size,
                                                  (const uint8_t *)xmp.data, xmp.size);
    return outline;
}
