#include "proto/image/heif_boxes.h"

#include "proto/image/decoder.h"

#include <string.h>

/* Reading past its end gives zeros, and sets overrun. */
struct span {
    const uint8_t *at;
    size_t size;
    bool overrun;
};

struct box {
    const uint8_t *type;
    struct span body;
};

static uint64_t take(struct span *span, size_t bytes) {
    if (bytes > span->size) {
        *span = (struct span){.overrun = true};
        return 0;
    }
    uint64_t value = 0;
    for (; bytes; bytes--, span->size--) value = value << 8 | *span->at++;
    return value;
}

/* False at the end, and at a box that does not fit, which sets overrun. */
static bool next_box(struct span *span, struct box *box) {
    if (span->size == 0) return false;
    size_t available = span->size;
    uint64_t length = take(span, 4);
    box->type = span->at;
    take(span, 4);
    if (length == 1) length = take(span, 8);
    if (length == 0) length = available;
    size_t header_bytes = available - span->size;
    if (length < header_bytes || length > available) span->overrun = true;
    if (span->overrun) return false;
    box->body = (struct span){span->at, length - header_bytes};
    span->at += box->body.size;
    span->size -= box->body.size;
    return true;
}

static bool is_type(const struct box *box, const char *type) {
    return memcmp(box->type, type, 4) == 0;
}

/* Empty if there is none. */
static struct span find_box(struct span parent, const char *type) {
    for (struct box box; next_box(&parent, &box);)
        if (is_type(&box, type)) return box.body;
    return (struct span){0};
}

enum heif_kind heif_kind_of(const uint8_t *data, size_t size) {
    size_t length = take(&(struct span){data, size}, 4);
    enum heif_kind kind = HEIF_NOT_AN_IMAGE;
    for (size_t at = 8; at + 4 <= length && at + 4 <= size; at += 4) {
        if (memcmp(data + at, "avi", 3) == 0) return HEIF_AVIF;
        if (memcmp(data + at, "hei", 3) == 0 || memcmp(data + at, "mif1", 4) == 0) kind = HEIF_HEIC;
    }
    return kind;
}

/* Along which stored axes the shown ones run. */
struct axes {
    bool swapped;
    bool reversed[2]; /* the shown x, and the shown y */
};

static void turn_anticlockwise(struct axes *axes) {
    *axes = (struct axes){!axes->swapped, {axes->reversed[1], !axes->reversed[0]}};
}

static double take_fraction(struct span *span) {
    double numerator = (int32_t)take(span, 4);
    return numerator / (double)take(span, 4);
}

static void read_crop(struct span body, const struct axes *axes, struct heif_view *view) {
    double sides[2] = {0};
    double offsets[2] = {0};
    for (int i = 0; i < 2; i++) sides[i ^ axes->swapped] = take_fraction(&body);
    for (int i = 0; i < 2; i++)
        offsets[i ^ axes->swapped] = take_fraction(&body) * (axes->reversed[i] ? -1 : 1);
    *view = (struct heif_view){1, true, sides[0], sides[1], offsets[0], offsets[1]};
}

static void apply_property(struct box property, struct axes *axes, struct heif_view *view) {
    if (is_type(&property, "clap")) read_crop(property.body, axes, view);
    if (is_type(&property, "irot"))
        for (uint64_t turns = take(&property.body, 1) & 3; turns; turns--) turn_anticlockwise(axes);
    if (is_type(&property, "imir")) axes->reversed[take(&property.body, 1) & 1 ? 0 : 1] ^= true;
}

/* They count from 1. */
static bool find_property(struct span properties, uint64_t number, struct box *property) {
    while (number && next_box(&properties, property))
        if (--number == 0) return true;
    return false;
}

/* An item's properties take effect in the order in which ipma lists them. */
static void read_transforms(struct span ipma, struct span properties, uint64_t primary,
                            struct heif_view *view) {
    struct axes axes = {0};
    size_t item_bytes = take(&ipma, 1) ? 4 : 2;
    bool wide = take(&ipma, 3) & 1;
    bool found = false;
    for (uint64_t items = take(&ipma, 4); items && !found && !ipma.overrun; items--) {
        found = take(&ipma, item_bytes) == primary;
        for (uint64_t count = take(&ipma, 1); count; count--) {
            uint64_t number = wide ? take(&ipma, 2) & 0x7FFF : take(&ipma, 1) & 0x7F;
            struct box property;
            if (found && find_property(properties, number, &property))
                apply_property(property, &axes, view);
        }
    }
    static const int orientations[2][2][2] = {{{1, 4}, {2, 3}}, {{5, 8}, {6, 7}}};
    view->orientation = orientations[axes.swapped][axes.reversed[0]][axes.reversed[1]];
}

static enum status check_sizes(struct span properties, uint64_t max_pixels, struct error *error) {
    for (struct box box; next_box(&properties, &box);) {
        if (!is_type(&box, "ispe")) continue;
        take(&box.body, 4);
        uint64_t width = take(&box.body, 4);
        TRY(image_check_size(width, take(&box.body, 4), max_pixels, error));
    }
    return ST_OK;
}

/* Phones append data of their own that is no box, so only the boxes that are needed must fit. */
static bool is_cut_short(struct span file) {
    bool has_index = false;
    struct box box = {0};
    while (next_box(&file, &box)) has_index |= is_type(&box, "meta") || is_type(&box, "moov");
    return !has_index || (file.overrun && file.at && is_type(&box, "mdat"));
}

enum status heif_read_view(const struct decode_request *request, struct heif_view *view,
                           struct error *error) {
    *view = (struct heif_view){.orientation = 1};
    struct span file = {request->data, request->size};
    if (is_cut_short(file)) return FAIL_CUT_SHORT(error, "HEIC or AVIF file");
    struct span meta = find_box(file, "meta");
    take(&meta, 4);
    struct span pitm = find_box(meta, "pitm");
    size_t item_bytes = take(&pitm, 4) >> 24 ? 4 : 2;
    struct span iprp = find_box(meta, "iprp");
    struct span properties = find_box(iprp, "ipco");
    read_transforms(find_box(iprp, "ipma"), properties, take(&pitm, item_bytes), view);
    return check_sizes(properties, request->max_pixels, error);
}
