/* HEIC through libheif: the primary image, cropped but not turned. libheif applies both or neither,
 * and orient=stored must be able to leave the turn out, so the crop is made here. */
#include "proto/image/bands.h"
#include "proto/image/decoder.h"
#include "proto/image/heif_boxes.h"
#include "proto/image/heif_items.h"

#include <libheif/heif.h>
#include <math.h>
#include <string.h>

/* Loads the codecs, where they are plugins. */
__attribute__((constructor)) static void start_libheif(void) {
    heif_init(NULL);
}

static enum status check(struct heif_error outcome, struct error *error) {
    if (outcome.code == heif_error_Ok) return ST_OK;
    const char *cause = outcome.message;
    /* The survey has passed what the file declares, so it is not as it declares. */
    if (outcome.subcode == heif_suberror_Security_limit_exceeded)
        return FAIL_DAMAGED(error, "HEIC", cause);
    if (outcome.code == heif_error_Memory_allocation_error) return FAIL_MEMORY(error);
    if (outcome.code == heif_error_Unsupported_feature ||
        outcome.code == heif_error_Unsupported_filetype ||
        outcome.code == heif_error_Plugin_loading_error)
        return FAIL(error, ST_UNSUPPORTED_FORMAT,
                    "the server's libheif cannot read this kind of HEIF file (%s); send a JPEG or "
                    "a PNG",
                    cause);
    return FAIL_DAMAGED(error, "HEIC", cause);
}

/* While the codec runs it holds a picture, a copy to filter and its own notes. Then libheif holds
 * the planes and its RGB copy of them, which for more than 8 bits it makes in two steps. */
static uint64_t working_bytes(const struct heif_cost *cost, uint64_t rgb_bytes) {
    uint64_t decoding = cost->held_bytes + 3 * cost->coded_bytes + 3 * cost->coded_pixels / 2;
    uint64_t converting = cost->largest_pixels * cost->half_bytes / 2 + rgb_bytes;
    return decoding > converting ? decoding : converting;
}

static void set_limits(struct heif_context *context, const struct heif_survey *survey) {
    enum { SPARE_BYTES = 16 << 20, MOST_BYTES_A_PIXEL = 24 };
    struct heif_security_limits *limits = heif_context_get_security_limits(context);
    limits->max_items = limits->max_children_per_box = HEIF_MAX_ITEMS;
    limits->max_size_entity_group = HEIF_MAX_ITEMS;
    limits->max_sequence_frames = survey->most_samples + 1;
    limits->max_total_memory = survey->index_bytes + SPARE_BYTES + 2 * survey->cost.held_bytes +
                               MOST_BYTES_A_PIXEL * survey->cost.largest_pixels;
    heif_context_set_max_decoding_threads(context, 0); /* The daemon budgets its own. */
}

static void copy_row(const uint8_t *row, size_t step, int bits, const struct tensor *image,
                     size_t y) {
    size_t width = image_width(image);
    size_t channels = image_channels(image);
    size_t first = channels * y * width;
    if (image->dtype == DT_UINT8 && step == channels)
        memcpy((uint8_t *)image->data + first, row, channels * width);
    else
        for (size_t i = 0; i < channels * width; i++)
            store_scaled(image, first + i,
                         packed_sample(row + i / channels * step, i % channels, bits > 8 ? 16 : 8),
                         (1U << bits) - 1);
}

struct range {
    int first, count;
};

/* False if the crop is empty, or is not within the image. */
static bool crop_axis(struct range *range, double side, double offset) {
    double count = round(side);
    double first = floor(offset + (range->count - side) / 2);
    if (!(count >= 1 && first >= 0 && first + count <= range->count)) return false;
    *range = (struct range){(int)first, (int)count};
    return true;
}

/* The image has room for the declared size, and ends up with the crop's. */
static enum status copy_pixels(const struct heif_image *source, const struct heif_view *view,
                               struct tensor *image, struct error *error) {
    enum heif_channel channel = heif_channel_interleaved;
    int stride;
    const uint8_t *plane = heif_image_get_plane_readonly(source, channel, &stride);
    int bits = heif_image_get_bits_per_pixel_range(source, channel);
    struct range columns = {0, image_width(image)};
    struct range rows = {0, image_height(image)};
    if (!plane || bits < 8 || bits > 16 || heif_image_get_width(source, channel) < columns.count ||
        heif_image_get_height(source, channel) < rows.count)
        return FAIL_DAMAGED(error, "HEIC", "its picture is smaller than its boxes declare");
    if (view->cropped && !(crop_axis(&columns, view->width, view->offset_x) &&
                           crop_axis(&rows, view->height, view->offset_y)))
        return FAIL_DAMAGED(error, "HEIC", "its crop lies outside it");

    image->shape[0] = rows.count;
    image->shape[1] = columns.count;
    size_t step = heif_image_get_bits_per_pixel(source, channel) / 8;
    for (size_t y = 0; y < (size_t)rows.count; y++)
        copy_row(plane + (rows.first + y) * stride + columns.first * step, step, bits, image, y);
    return ST_OK;
}

struct watch {
    const struct decode_request *request;
    struct error *error;
    enum status status;
};

/* libheif asks before each tile. */
static int is_cancelled(void *context) {
    struct watch *watch = context;
    if (watch->status == ST_OK) watch->status = decoder_progress(watch->request, watch->error);
    return watch->status != ST_OK;
}

static enum status read_pixels(const struct decode_request *request,
                               const struct heif_image_handle *handle, const struct heif_view *view,
                               struct tensor *image, struct error *error) {
    struct heif_decoding_options *options = heif_decoding_options_alloc();
    struct watch watch = {request, error};
    options->ignore_transformations = true;
    options->strict_decoding = true; /* Otherwise a tile that fails is left blank. */
    options->num_codec_threads = 1;
    options->cancel_decoding = is_cancelled;
    options->progress_user_data = &watch;
    static const enum heif_chroma layouts[2][2] = {
        {heif_chroma_interleaved_RGB, heif_chroma_interleaved_RGBA},
        {heif_chroma_interleaved_RRGGBB_BE, heif_chroma_interleaved_RRGGBBAA_BE}};
    enum heif_chroma layout = layouts[image->dtype != DT_UINT8][image_channels(image) == 4];
    struct heif_image *source = NULL;
    struct heif_error outcome =
        heif_decode_image(handle, &source, heif_colorspace_RGB, layout, options);
    enum status status = is_cancelled(&watch) ? watch.status : check(outcome, error);
    if (status == ST_OK) status = copy_pixels(source, view, image, error);
    if (source) heif_image_release(source);
    heif_decoding_options_free(options);
    return status;
}

static enum status read_image(const struct decode_request *request,
                              const struct heif_survey *survey,
                              const struct heif_image_handle *handle, struct tensor *image,
                              struct error *error) {
    bool has_alpha = heif_image_handle_has_alpha_channel(handle);
    bool keeps_alpha = has_alpha && bands_are_wanted(request, 4);
    bool divides = has_alpha && !keeps_alpha && heif_image_handle_is_premultiplied_alpha(handle);
    bool deep = heif_image_handle_get_luma_bits_per_pixel(handle) > 8;
    *image = image_layout(deep ? DT_FLOAT32 : DT_UINT8, heif_image_handle_get_ispe_width(handle),
                          heif_image_handle_get_ispe_height(handle), 3 + (keeps_alpha || divides));
    /* First, so that what --max-memory has no room for never reaches libheif's own allocations. */
    TRY(decoder_allocate(request, image, error));
    bool is_direct = !has_alpha && survey->cost.half_bytes <= 3;
    uint64_t rgb_bytes = survey->cost.largest_pixels * (is_direct ? 3 : 8) * (1 + deep);
    TRY(decoder_reserve(request, working_bytes(&survey->cost, rgb_bytes), error));
    TRY(read_pixels(request, handle, &survey->view, image, error));
    if (divides) divide_by_alpha(image, CLEAR_IS_KEPT);
    return ST_OK;
}

static enum status decode_heic(const struct decode_request *request, struct decoded_image *decoded,
                               struct error *error) {
    struct heif_survey survey;
    TRY(heif_survey(request, &survey, error));
    if (!survey.has_primary && survey.most_samples)
        return FAIL(error, ST_UNSUPPORTED_FORMAT,
                    "the HEIF file is a sequence with no still image; send one of its frames");
    decoded->orientation = survey.view.orientation;
    decoded->frames = survey.frames;
    TRY(decoder_reserve(request, survey.index_bytes, error));
    struct heif_context *context = heif_context_alloc();
    if (!context) return FAIL_MEMORY(error);
    set_limits(context, &survey);
    struct heif_image_handle *handle = NULL;
    enum status status = check(
        heif_context_read_from_memory_without_copy(context, request->data, request->size, NULL),
        error);
    if (status == ST_OK)
        status = check(heif_context_get_primary_image_handle(context, &handle), error);
    if (status == ST_OK) status = read_image(request, &survey, handle, &decoded->image, error);
    if (handle) heif_image_handle_release(handle);
    heif_context_free(context);
    return status;
}

EXPORT_DECODER(decode_heic);
