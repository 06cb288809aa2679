#include "proto/image/sequence.h"

#include "proto/core/byte_order.h"
#include "proto/image/decoder.h"

#include <ctype.h>
#include <limits.h>

enum {
    LOOK_AHEAD_BYTES = 34, /* to the end of a BMP's compression */
    MAX_PNM_HEADER_BYTES = 4096,
    MAX_GAP_BYTES = 8, /* between two images, beside padding; more are a trailer */
};

enum step { STEP_GOES_ON, STEP_NEEDS_INPUT, STEP_ENDS_IMAGE };

static void use(struct image_sequence *sequence, struct slice *input, uint64_t bytes) {
    sequence->position += slice_take(input, bytes).size;
}

static bool has_at(struct slice input, size_t at, const char *bytes) {
    slice_take(&input, at);
    return slice_starts_with(input, bytes, strlen(bytes));
}

static bool begins_jpeg(struct slice input) {
    return has_at(input, 0, "\xff\xd8\xff");
}

static bool begins_png(struct slice input) {
    return has_at(input, 0, "\x89PNG\r\n\x1a\n");
}

static bool begins_pnm(struct slice input) {
    return pnm_recognise((const uint8_t *)input.data, input.size);
}

/* For the formats whose header gives it. Otherwise 0. */
static uint64_t stated_bytes(struct slice input) {
    if (input.size >= 12 && has_at(input, 0, "RIFF") && has_at(input, 8, "WEBP"))
        return 8 + little_endian(input.data + 4, 4);
    if (has_at(input, 0, "BM")) return bmp_measure((const uint8_t *)input.data, input.size);
    if (!begins_pnm(input)) return 0;
    input = slice_take(&input, MAX_PNM_HEADER_BYTES);
    return pnm_measure((const uint8_t *)input.data, input.size);
}

bool image_sequence_recognise(struct slice start) {
    return begins_jpeg(start) || begins_png(start) || stated_bytes(start);
}

static void begin_jpeg(struct image_sequence *sequence) {
    sequence->follows_trailer = sequence->state == SEQUENCE_TRAILER;
    sequence->is_doubtful = sequence->follows_trailer || sequence->owner_is_open ||
                            sequence->owner.has_some || sequence->is_in_samsung_trailer;
    sequence->has_several |= sequence->count && !sequence->is_doubtful;
    sequence->outline = (struct jpeg_outline){0};
    sequence->attachments = (struct jpeg_attachments){0};
    sequence->state = SEQUENCE_JPEG;
}

static bool begin_image(struct image_sequence *sequence, struct slice input) {
    if (begins_jpeg(input)) {
        begin_jpeg(sequence);
        return true;
    }
    sequence->skipped_bytes = begins_png(input) ? 8 : stated_bytes(input);
    if (!sequence->skipped_bytes) return false;
    sequence->has_several |= sequence->count > 0;
    sequence->outline = (struct jpeg_outline){0};
    sequence->attachments = (struct jpeg_attachments){0};
    sequence->state = begins_png(input) ? SEQUENCE_PNG : SEQUENCE_IMAGE_ENDS;
    return true;
}

static void begin_gap(struct image_sequence *sequence) {
    sequence->state = SEQUENCE_GAP;
    sequence->gap_bytes = 0;
    sequence->trailer_start = 0;
}

static uint64_t pixels_of(const struct jpeg_outline *outline) {
    return (uint64_t)outline->width * outline->height;
}

static enum step end_image(struct image_sequence *sequence) {
    sequence->count++;
    sequence->owner = sequence->attachments;
    sequence->owner_pixels = pixels_of(&sequence->outline);
    sequence->owner_is_open = sequence->outline.ending == JPEG_INTERRUPTED;
    sequence->owners_trailer_start = sequence->trailer_start;
    sequence->is_in_samsung_trailer = false;
    begin_gap(sequence);
    return STEP_ENDS_IMAGE;
}

/* A trailer of an unknown kind has no known end, so a small JPEG after it is taken for its preview,
 * unless that has EXIF of its own. A file with no end marker may have such a trailer. */
static bool is_attached(struct image_sequence *sequence) {
    const struct jpeg_outline *outline = &sequence->outline;
    if (jpeg_attachments_claim(&sequence->owner, &sequence->attachments, outline->position) ||
        (sequence->owner.has_some && outline->ending == JPEG_RAN_OUT) ||
        sequence->is_in_samsung_trailer)
        return true;
    bool is_preview =
        2 * pixels_of(outline) < sequence->owner_pixels && !sequence->attachments.has_exif;
    return (sequence->follows_trailer || sequence->owner_is_open) &&
           (!outline->scans || is_preview);
}

static enum step read_jpeg(struct image_sequence *sequence, struct slice *input, bool is_last) {
    struct jpeg_outline *outline = &sequence->outline;
    struct jpeg_segment segment;
    enum jpeg_event event;
    do {
        event = jpeg_outline_step(outline, input, is_last, &segment);
        if (event == JPEG_SEGMENT) jpeg_attachments_read(&sequence->attachments, segment);
    } while (event != JPEG_NEEDS_INPUT && event != JPEG_ENDS);
    sequence->position = sequence->start + outline->position;
    if (event == JPEG_NEEDS_INPUT) return STEP_NEEDS_INPUT;
    if (outline->ending == JPEG_RAN_OUT) use(sequence, input, input->size);
    if (!sequence->is_doubtful || !is_attached(sequence)) {
        sequence->has_several |= sequence->count && !sequence->follows_trailer;
        return end_image(sequence);
    }
    if (outline->ending == JPEG_CLOSED)
        begin_gap(sequence);
    else
        sequence->state = SEQUENCE_TRAILER;
    return STEP_GOES_ON;
}

/* A PNG's chunks and an MP4's boxes begin with a length and four letters. */
static bool begins_chunk(struct slice input) {
    for (size_t i = 4; i < 8; i++)
        if (i >= input.size || !(isalnum((uint8_t)input.data[i]) || input.data[i] == ' '))
            return false;
    return true;
}

static enum step read_chunk(struct image_sequence *sequence, struct slice input) {
    if (!begins_chunk(input)) return end_image(sequence);
    sequence->skipped_bytes = 12 + read_number(input.data, 4, true);
    if (has_at(input, 4, "IEND")) sequence->state = SEQUENCE_IMAGE_ENDS;
    return STEP_GOES_ON;
}

/* A motion photo's video may hold JPEGs. */
static void read_box(struct image_sequence *sequence, struct slice *input) {
    uint64_t bytes = begins_chunk(*input) ? read_number(input->data, 4, true) : 0;
    if (bytes == 1 && input->size >= 16) bytes = read_number(input->data + 8, 8, true);
    if (bytes >= 8) {
        sequence->skipped_bytes = bytes;
    } else if (begins_chunk(*input)) { /* It runs to the end of its file, wherever that is. */
        use(sequence, input, 8);
        sequence->state = SEQUENCE_TRAILER;
    } else {
        begin_gap(sequence);
    }
}

/* Each of its blocks has two zeros, a type, the length of a name, and the name. */
static bool begins_samsung_trailer(struct slice input) {
    return input.size >= 12 && !little_endian(input.data, 2) && little_endian(input.data + 2, 2) &&
           little_endian(input.data + 4, 4) - 4 < 60 && isupper((uint8_t)input.data[8]) &&
           isalpha((uint8_t)input.data[9]);
}

/* True if it has met something that it knows. */
static bool read_landmark(struct image_sequence *sequence, struct slice *input) {
    if (has_at(*input, 4, "ftyp")) {
        sequence->state = SEQUENCE_VIDEO;
    } else if (has_at(*input, 0, "SEFT")) {
        use(sequence, input, 4);
        sequence->is_in_samsung_trailer = false;
        begin_gap(sequence);
    } else {
        return false;
    }
    sequence->owner_is_open = false;
    return true;
}

static void read_gap(struct image_sequence *sequence, struct slice *input) {
    if (begin_image(sequence, *input) || read_landmark(sequence, input)) return;
    uint8_t byte = *input->data;
    sequence->is_in_samsung_trailer |= !sequence->gap_bytes && begins_samsung_trailer(*input);
    if (!byte || byte == 0xFF || isspace(byte)) {
        size_t run = 1;
        while (run < input->size && (uint8_t)input->data[run] == byte) run++;
        use(sequence, input, run > 8 ? run - 8 : 1); /* What follows may begin with that byte. */
        return;
    }
    use(sequence, input, 1);
    if (sequence->gap_bytes < 4) sequence->trailer_start = sequence->trailer_start << 8 | byte;
    if (++sequence->gap_bytes < MAX_GAP_BYTES) return;
    sequence->state = SEQUENCE_TRAILER;
    /* Two pictures with the same kind of trailer are two files. */
    sequence->has_several |= sequence->trailer_start == sequence->owners_trailer_start;
}

static bool may_end_trailer(const char *at) {
    return memcmp(at, "\xff\xd8", 2) == 0 || memcmp(at, "SEFT", 4) == 0 ||
           memcmp(at + 4, "ftyp", 4) == 0;
}

static void read_trailer(struct image_sequence *sequence, struct slice *input) {
    if (begins_jpeg(*input)) {
        begin_jpeg(sequence);
    } else if (!read_landmark(sequence, input)) {
        size_t plain = 1;
        while (plain + LOOK_AHEAD_BYTES < input->size && !may_end_trailer(input->data + plain))
            plain++;
        use(sequence, input, plain);
    }
}

/* Enough to see what comes next. A last chunk needs no more, so that an image ends on its own. */
static bool can_look_ahead(const struct image_sequence *sequence, struct slice input) {
    if (sequence->state == SEQUENCE_PNG) return input.size >= 8;
    if (sequence->state != SEQUENCE_FIRST && sequence->state != SEQUENCE_GAP)
        return input.size >= LOOK_AHEAD_BYTES;
    if (begins_pnm(input)) return input.size >= MAX_PNM_HEADER_BYTES || stated_bytes(input);
    return input.size >= LOOK_AHEAD_BYTES;
}

static bool is_in_image(const struct image_sequence *sequence) {
    return sequence->state == SEQUENCE_JPEG || sequence->state == SEQUENCE_PNG ||
           sequence->state == SEQUENCE_IMAGE_ENDS;
}

static enum step step(struct image_sequence *sequence, struct slice *input, bool is_last) {
    uint64_t before = sequence->position;
    use(sequence, input, sequence->state == SEQUENCE_OTHER ? input->size : sequence->skipped_bytes);
    if (sequence->skipped_bytes) sequence->skipped_bytes -= sequence->position - before;
    if (!is_in_image(sequence)) sequence->start = sequence->position;
    if (sequence->skipped_bytes && !is_last) return STEP_NEEDS_INPUT;
    if (sequence->state == SEQUENCE_JPEG) return read_jpeg(sequence, input, is_last);
    if (sequence->state == SEQUENCE_IMAGE_ENDS) return end_image(sequence);
    if (!is_last && !can_look_ahead(sequence, *input)) return STEP_NEEDS_INPUT;
    if (sequence->state == SEQUENCE_PNG) return read_chunk(sequence, *input);
    if (!input->size) return STEP_NEEDS_INPUT;
    if (sequence->state == SEQUENCE_GAP)
        read_gap(sequence, input);
    else if (sequence->state == SEQUENCE_TRAILER)
        read_trailer(sequence, input);
    else if (sequence->state == SEQUENCE_VIDEO)
        read_box(sequence, input);
    else if (!begin_image(sequence, *input))
        sequence->state = SEQUENCE_OTHER;
    return STEP_GOES_ON;
}

bool image_sequence_next(struct image_sequence *sequence, struct slice *input, bool is_last) {
    enum step outcome;
    while ((outcome = step(sequence, input, is_last)) == STEP_GOES_ON) {
    }
    return outcome == STEP_ENDS_IMAGE;
}

bool image_sequence_watch(struct image_sequence *sequence, struct slice body, bool is_all) {
    slice_take(&body, sequence->position);
    while (!sequence->has_several && image_sequence_next(sequence, &body, is_all)) {
    }
    return sequence->has_several;
}

struct image_count image_sequence_count(struct slice file) {
    struct image_sequence sequence = {0};
    struct image_count count = {0};
    while (count.images < INT_MAX && image_sequence_next(&sequence, &file, true))
        if (!count.images++) count.views = sequence.owner.views;
    count.has_several = sequence.has_several;
    return count;
}
