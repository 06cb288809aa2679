#include "proto/image/jpeg_attachments.h"

#include "proto/core/byte_order.h"
#include "proto/core/status.h"
#include "proto/image/exif.h"

/* CIPA's Multi-Picture Format is laid out as EXIF is. */
enum { TAG_ENTRIES = 0xB002, TAG_OWN_NUMBER = 0xB101, ENTRY_BYTES = 16, CLASS_OF_VIEWS = 2 };

static void add_size(struct jpeg_attachments *attachments, uint32_t bytes) {
    if (bytes && attachments->size_count < LENGTH(attachments->sizes))
        attachments->sizes[attachments->size_count++] = bytes;
}

static void read_index(struct jpeg_attachments *attachments, const uint8_t *data, size_t size) {
    struct exif_tag index = exif_find_tag(data, size, TAG_ENTRIES);
    if (!index.value) {
        bool is_numbered = exif_find_tag(data, size, TAG_OWN_NUMBER).value;
        attachments->is_one |= is_numbered;
        attachments->has_some |= !is_numbered;
        return;
    }
    size_t first = read_number(index.value, 4, index.big_endian);
    attachments->has_some |= index.count > ENTRY_BYTES;
    attachments->views = attachments->listed_count = 0;
    for (size_t at = first; at + ENTRY_BYTES <= size && at - first < index.count;
         at += ENTRY_BYTES) {
        attachments->views +=
            (read_number(data + at, 4, index.big_endian) >> 16 & 0xFF) == CLASS_OF_VIEWS;
        if (at == first) continue;
        attachments->listed_count++;
        add_size(attachments, read_number(data + at + 4, 4, index.big_endian));
    }
}

/* Leaves what follows the word, if it is there. */
static bool skip_past(struct slice *text, const char *word) {
    const char *found = memmem(text->data, text->size, word, strlen(word));
    if (found) slice_take(text, found - text->data + strlen(word));
    return found;
}

static bool mentions(struct slice text, const char *word) {
    return skip_past(&text, word);
}

/* Google's container lists the parts of Ultra HDR, depth and motion photos. */
static void read_xmp(struct jpeg_attachments *attachments, struct slice xmp) {
    bool is_gain_map = mentions(xmp, "hdrgm:GainMapMax") || mentions(xmp, ":hdrgainmap");
    attachments->is_one |= is_gain_map;
    attachments->has_some |= !is_gain_map && mentions(xmp, "hdrgm:Version");
    while (skip_past(&xmp, "Item:Length")) {
        slice_take(&xmp, slice_starts_with(xmp, "=", 1) ? 2 : 1);
        uint32_t bytes = 0;
        for (; xmp.size && *xmp.data >= '0' && *xmp.data <= '9'; slice_take(&xmp, 1))
            bytes = bytes * 10 + (*xmp.data - '0');
        if (!bytes) continue; /* The file's own. */
        attachments->has_some = true;
        add_size(attachments, bytes);
    }
}

void jpeg_attachments_read(struct jpeg_attachments *attachments, struct jpeg_segment segment) {
    struct slice xmp = jpeg_segment_xmp(segment);
    if (xmp.size) read_xmp(attachments, xmp);
    attachments->has_exif |= jpeg_segment_is_exif(segment);
    if (segment.marker == MARKER_APP2 && slice_starts_with(segment.content, "MPF\0", 4))
        read_index(attachments, (const uint8_t *)segment.content.data + 4,
                   segment.content.size - 4);
}

static bool take_size(struct jpeg_attachments *owner, uint64_t bytes) {
    for (uint32_t *size = owner->sizes; size < owner->sizes + owner->size_count; size++) {
        if (bytes > *size || *size - bytes > *size / 64) continue; /* It may count some padding. */
        *size = 0;
        return true;
    }
    return false;
}

bool jpeg_attachments_claim(struct jpeg_attachments *owner, const struct jpeg_attachments *later,
                            uint64_t bytes) {
    if (!owner->has_some) return false;
    /* Once the first has been found, the count is believed: Pillow gets the later sizes wrong. */
    bool is_due =
        owner->claimed_count ? owner->claimed_count < owner->listed_count : !owner->size_count;
    bool is_claimed = take_size(owner, bytes) || later->is_one || (is_due && !later->has_some);
    owner->claimed_count += is_claimed;
    return is_claimed;
}
