#include "proto/image/heif_boxes.h"

#include "proto/image/decoder.h"
#include "proto/image/heif_coded.h"
#include "proto/image/heif_items.h"

#define FORMAT "HEIC or AVIF file"

enum {
    MAX_DEPTH = 6,         /* of images derived from images */
    MAX_PICTURES = 4,      /* in one item, as the layers of a progressive AVIF */
    PADDING = 128,         /* A picture is coded in whole blocks, */
    LEAST_CODED = 1 << 16, /* and some hardware codes nothing smaller. */
    LEAST_WORK = 64 * 64,  /* pixels, for starting a codec */
    SPARE_WORK = 4096 * 4096,
    MAX_TRACKS = 64,
    MAX_BOXES = 1 << 16
};

enum heif_kind heif_kind_of(const uint8_t *data, size_t size) {
    size_t length = number_at((struct cursor){data, size}, 0, 4);
    enum heif_kind kind = HEIF_NOT_AN_IMAGE;
    for (size_t at = 8; at + 4 <= length && at + 4 <= size; at += 4) {
        if (memcmp(data + at, "avi", 3) == 0) return HEIF_AVIF;
        if (memcmp(data + at, "hei", 3) == 0 || memcmp(data + at, "mif", 3) == 0 ||
            memcmp(data + at, "msf1", 4) == 0)
            kind = HEIF_HEIC;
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

static double take_fraction(struct cursor *cursor) {
    double numerator = (int32_t)take(cursor, 4);
    return numerator / (double)take(cursor, 4);
}

static void read_crop(struct cursor body, const struct axes *axes, struct heif_view *view) {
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

/* An item's properties take effect in the order in which it lists them. */
static void read_view(const struct heif_items *table, struct heif_view *view) {
    struct axes axes = {0};
    for (struct cursor rest = table->primary->associations; rest.size;)
        apply_property(heif_next_property(table, table->primary, &rest), &axes, view);
    static const int orientations[2][2][2] = {{{1, 4}, {2, 3}}, {{5, 8}, {6, 7}}};
    view->orientation = orientations[axes.swapped][axes.reversed[0]][axes.reversed[1]];
}

static void raise_to(uint64_t *most, uint64_t value) {
    if (value > *most) *most = value;
}

/* A walk over all that is decoded for one picture. What is used twice counts twice. */
struct tally {
    const struct decode_request *request;
    const struct heif_items *table;
    struct heif_cost *cost;
    uint64_t pixels_left, bytes_left;
    struct error *error;
};

static void allow_for(struct tally *tally, uint64_t pixels) {
    tally->pixels_left = 8 * pixels + SPARE_WORK;
    tally->bytes_left = 2 * tally->request->size + 4 * pixels + SPARE_WORK;
}

static enum status spend(struct tally *tally, uint64_t pixels, uint64_t bytes) {
    if (pixels > tally->pixels_left || bytes > tally->bytes_left)
        return FAIL(tally->error, ST_TOO_MANY_PIXELS,
                    "the tiles, layers and items of the " FORMAT " hold far more than its picture "
                    "shows; save it again as one picture");
    tally->pixels_left -= pixels;
    tally->bytes_left -= bytes;
    return decoder_progress(tally->request, tally->error);
}

static const char *other_coding(const struct box *entry) {
    static const char *const names[][2] = {
        {"jpeg", "JPEG"},       {"mjpg", "JPEG"},       {"j2k1", "JPEG 2000"},
        {"j2ki", "JPEG 2000"},  {"avc1", "H.264"},      {"avc3", "H.264"},
        {"vvc1", "VVC"},        {"evc1", "EVC"},        {"lhv1", "layered HEVC"},
        {"unci", "raw pixels"}, {"uncv", "raw pixels"}, {"tili", "a table of tiles"},
        {"mski", "a mask"},     {"tmap", "a tone map"}};
    for (int i = 0; i < LENGTH(names); i++)
        if (is_type(entry, names[i][0])) return names[i][1];
    return NULL;
}

static bool is_coded(const struct box *entry) {
    return is_type(entry, "hvc1") || is_type(entry, "hev1") || is_type(entry, "av01");
}

static bool is_derived(const struct box *entry) {
    return is_type(entry, "grid") || is_type(entry, "iovl") || is_type(entry, "iden");
}

static enum status refuse_coding(const struct box *entry, struct error *error) {
    const char *name = other_coding(entry);
    return FAIL(error, ST_UNSUPPORTED_FORMAT,
                "the HEIF file holds its picture as %s, and only HEVC and AV1 are read; send a "
                "JPEG or a PNG",
                name ? name : "an unknown kind of item");
}

static enum status check_size(const struct tally *tally, uint64_t width, uint64_t height) {
    return image_check_size(width, height, tally->request->max_pixels, tally->error);
}

static enum status add_coded(struct tally *tally, const struct coded_picture *coded, uint64_t width,
                             uint64_t height) {
    uint64_t pixels = coded->width * coded->height;
    if (pixels > (width + PADDING) * (height + PADDING) && pixels > LEAST_CODED)
        return FAIL_DAMAGED(tally->error, FORMAT, "its picture is larger than its boxes declare");
    if (coded->pictures > MAX_PICTURES)
        return FAIL_DAMAGED(tally->error, FORMAT, "one of its images holds many pictures");
    raise_to(&pixels, width * height); /* libavif enlarges it. */
    struct heif_cost *cost = tally->cost;
    uint64_t bytes = pixels * coded->half_bytes / 2 * coded->pictures;
    cost->pictures++;
    cost->all_bytes += bytes;
    raise_to(&cost->coded_bytes, bytes);
    raise_to(&cost->coded_pixels, pixels);
    raise_to(&cost->largest_pixels, pixels);
    if (coded->half_bytes > cost->half_bytes) cost->half_bytes = coded->half_bytes;
    return ST_OK;
}

static enum status add_coded_item(struct tally *tally, const struct heif_item *item,
                                  struct cursor data) {
    struct coded_picture coded = {0};
    bool is_av1 = is_type(&item->entry, "av01");
    if (is_av1) av1_survey(data, &coded);
    for (struct cursor rest = item->associations; !is_av1 && rest.size;) {
        struct box property = heif_next_property(tally->table, item, &rest);
        if (!is_type(&property, "hvcC")) continue;
        TRY(spend(tally, 0, property.body.size));
        hevc_survey(property.body, data, &coded);
        break;
    }
    return add_coded(tally, &coded, item->width, item->height);
}

/* A grid or an overlay states its size again, and that is the one that is decoded. */
static enum status check_canvas(const struct tally *tally, const struct heif_item *item,
                                struct cursor data) {
    if (is_type(&item->entry, "iden")) return ST_OK;
    size_t bytes = number_at(data, 1, 1) & 1 ? 4 : 2;
    data = skipping(data, is_type(&item->entry, "grid") ? 4 : 10);
    uint64_t width = take(&data, bytes);
    uint64_t height = take(&data, bytes);
    TRY(check_size(tally, width, height));
    if (width <= item->width && height <= item->height) return ST_OK;
    return FAIL_DAMAGED(tally->error, FORMAT, "its picture is larger than its boxes declare");
}

static enum status check_data(struct tally *tally, const struct heif_item *item) {
    struct cursor data;
    void *joined;
    enum status status = heif_item_data(tally->table, item, &data, &joined, tally->error);
    if (status == ST_OK)
        status = is_coded(&item->entry) ? add_coded_item(tally, item, data)
                                        : check_canvas(tally, item, data);
    tally->table->allocator->release(tally->table->allocator, joined);
    return status;
}

/* held_pixels are those of the images that wait for this one. */
/* NOLINTNEXTLINE(misc-no-recursion): MAX_DEPTH ends it. */
static enum status add_item(struct tally *tally, const struct heif_item *item, int depth,
                            uint64_t held_pixels) {
    if (!item) return FAIL_DAMAGED(tally->error, FORMAT, "one of its tiles is missing");
    if (!is_coded(&item->entry) && !is_derived(&item->entry))
        return refuse_coding(&item->entry, tally->error);
    if (depth > MAX_DEPTH)
        return FAIL_DAMAGED(tally->error, FORMAT, "its images are derived in too long a chain");
    TRY(check_size(tally, item->width, item->height));
    uint64_t pixels = item->width * item->height;
    TRY(spend(tally, pixels > LEAST_WORK ? pixels : LEAST_WORK, item->bytes));
    TRY(check_data(tally, item));
    struct heif_cost *cost = tally->cost;
    if (is_derived(&item->entry)) {
        for (struct cursor ids = item->sources; ids.size;)
            TRY(add_item(tally, heif_next_item(tally->table, &ids), depth + 1,
                         held_pixels + pixels));
        raise_to(&cost->largest_pixels, pixels);
        cost->all_bytes += pixels * cost->half_bytes / 2;
    }
    /* An overlay is painted in RGB. */
    int half_bytes = is_type(&item->entry, "iovl") ? 2 * cost->half_bytes + 6 : cost->half_bytes;
    raise_to(&cost->held_bytes,
             (held_pixels + (is_type(&item->entry, "iovl") ? pixels : 0)) * half_bytes / 2);
    return item->alpha ? add_item(tally, item->alpha, depth + 1, held_pixels + pixels) : ST_OK;
}

static enum status survey_items(struct tally *tally, struct heif_survey *survey) {
    enum { BYTES_AN_ITEM = 4096 };
    const struct heif_items *table = tally->table;
    const struct heif_item *primary = table->primary;
    if (primary) TRY(check_size(tally, primary->width, primary->height));
    allow_for(tally, primary ? primary->width * primary->height : 0);
    for (const struct heif_item *item = table->items; item < table->items + table->count; item++) {
        TRY(spend(tally, 0, item->bytes));
        survey->index_bytes += BYTES_AN_ITEM + 2 * item->bytes;
        if (item->extent_count > survey->most_extents) survey->most_extents = item->extent_count;
        survey->frames +=
            item != primary && !item->is_part && !is_type(&item->entry, "tmap") &&
            (is_coded(&item->entry) || is_derived(&item->entry) || other_coding(&item->entry));
    }
    if (!primary) return ST_OK;
    survey->has_primary = true;
    read_view(table, &survey->view);
    allow_for(tally, primary->width * primary->height);
    return add_item(tally, primary, 0, 0);
}

static struct cursor first_sample(const struct decode_request *request, struct cursor samples) {
    struct cursor sizes = find_box(samples, "stsz");
    struct cursor offsets = find_box(samples, "stco");
    uint64_t offset =
        offsets.size ? number_at(offsets, 8, 4) : number_at(find_box(samples, "co64"), 8, 8);
    uint64_t size = number_at(sizes, 4, 4);
    struct cursor rest = skipping((struct cursor){request->data, request->size}, offset);
    return take_bytes(&rest, size ? size : number_at(sizes, 12, 4));
}

/* Only libavif is asked for a track's first picture. Of a HEIC, the primary image is read. */
static enum status survey_track(struct tally *tally, struct cursor track,
                                struct heif_survey *survey) {
    struct cursor media = find_box(track, "mdia");
    struct cursor samples = find_box(find_box(media, "minf"), "stbl");
    uint64_t count = number_at(find_box(samples, "stsz"), 8, 4);
    if (count > tally->request->size || count > INT32_MAX)
        return FAIL_DAMAGED(tally->error, FORMAT, "it has more frames than bytes");
    if (count > survey->most_samples) survey->most_samples = (uint32_t)count;
    struct box handler = {skipping(find_box(media, "hdlr"), 8).at};
    if (find_box(media, "hdlr").size >= 12 &&
        (is_type(&handler, "pict") || is_type(&handler, "vide")) && (int)count > survey->frames)
        survey->frames = (int)count;
    if (!find_box(skipping(find_box(samples, "stsd"), 8), "av01").size) return ST_OK;

    struct cursor header = find_box(track, "tkhd");
    header = skipping(header, number_at(header, 0, 1) ? 88 : 76);
    uint64_t width = number_at(header, 0, 2);
    uint64_t height = number_at(header, 4, 2);
    TRY(check_size(tally, width, height));
    struct coded_picture coded = {0};
    av1_survey(first_sample(tally->request, samples), &coded);
    return add_coded(tally, &coded, width, height);
}

static enum status survey_tracks(struct tally *tally, struct cursor movie,
                                 struct heif_survey *survey) {
    enum { BYTES_A_SAMPLE = 128 };
    size_t tracks = count_boxes(movie, "trak");
    if (tracks > MAX_TRACKS) return FAIL_DAMAGED(tally->error, FORMAT, "it has too many tracks");
    uint64_t item_bytes = survey->cost.all_bytes;
    survey->cost.all_bytes = 0; /* Either the items or the tracks are decoded. */
    for (struct box box; next_box(&movie, &box);)
        if (is_type(&box, "trak")) TRY(survey_track(tally, box.body, survey));
    raise_to(&survey->cost.all_bytes, item_bytes);
    survey->index_bytes += tracks * survey->most_samples * BYTES_A_SAMPLE;
    return ST_OK;
}

/* Phones append data of their own that is no box, so only the boxes that are needed must fit. */
static enum status check_boxes(struct cursor file, struct heif_survey *survey,
                               struct error *error) {
    enum { GROWTH = 32 }; /* from a box's bytes to a library's objects */
    bool has_index = false;
    struct box box = {0};
    for (int count = 0; next_box(&file, &box); count++) {
        if (count == MAX_BOXES) return FAIL_DAMAGED(error, FORMAT, "it has too many boxes");
        if (is_type(&box, "mini"))
            return FAIL(error, ST_UNSUPPORTED_FORMAT,
                        "the HEIF file has a minimized header, which is not read; save it with an "
                        "ordinary one");
        if (!is_type(&box, "meta") && !is_type(&box, "moov")) continue;
        has_index = true;
        /* Pictures may be in there too. */
        size_t data = is_type(&box, "meta") ? find_box(skipping(box.body, 4), "idat").size : 0;
        survey->index_bytes += GROWTH * (box.body.size - data);
    }
    if (has_index && !(file.overrun && file.at && is_type(&box, "mdat"))) return ST_OK;
    return FAIL_CUT_SHORT(error, FORMAT);
}

enum status heif_survey(const struct decode_request *request, struct heif_survey *survey,
                        struct error *error) {
    *survey = (struct heif_survey){.view.orientation = 1, .frames = 1, .most_extents = 1};
    struct cursor file = {request->data, request->size};
    TRY(check_boxes(file, survey, error));
    struct heif_items table;
    struct tally tally = {request, &table, &survey->cost, .error = error};
    enum status status = heif_items_read(request, &table, error);
    if (status == ST_OK) status = survey_items(&tally, survey);
    if (status == ST_OK) status = survey_tracks(&tally, find_box(file, "moov"), survey);
    heif_items_free(&table);
    return status;
}
