/* HEIC through libheif: the primary image, cropped but not turned. The crop is made here, since
 * libheif 1.19 gives wrong pixels for some images that it both crops and turns. */
#include "proto/image/decoder.h"
#include "proto/image/heif_boxes.h"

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
    if (outcome.subcode == heif_suberror_Security_limit_exceeded)
        return FAIL(error, ST_TOO_MANY_PIXELS,
                    "the HEIC is past a limit (%s); send a smaller one or raise --max-pixels",
                    cause);
    if (outcome.code == heif_error_Memory_allocation_error) return FAIL_MEMORY(error);
    if (outcome.subcode == heif_suberror_Unsupported_codec ||
        outcome.code == heif_error_Plugin_loading_error)
        return FAIL(error, ST_UNSUPPORTED_FORMAT,
                    "the server's libheif lacks this file's codec (%s); send a JPEG, or install "
                    "its plugin, which for HEIC is libheif-plugin-libde265",
                    cause);
    return FAIL_DAMAGED(error, "HEIC", cause);
}

/* libheif holds grids and coded pictures to this, whatever sizes the boxes declare. Before 1.19 it
 * takes the side of a square, which for a panorama must be longer than the limit's root. */
static void limit_size(struct heif_context *context, const struct heif_image_handle *handle,
                       uint64_t max_pixels) {
    enum { PADDING = 512 }; /* A picture is coded in whole blocks, and a grid in whole tiles. */
    double side = sqrt((double)max_pixels);
#if LIBHEIF_HAVE_VERSION(1, 19, 0)
    (void)handle;
    heif_context_get_security_limits(context)->max_image_size_pixels =
        (uint64_t)pow(side + PADDING, 2);
#else
    int longest = (int)fmax(heif_image_handle_get_ispe_width(handle),
                            heif_image_handle_get_ispe_height(handle));
    enum { WIDEST_PANORAMA = 16384 };
    side = fmax(side, fmin(longest, WIDEST_PANORAMA));
    heif_context_set_maximum_image_size_limit(context, (int)side + PADDING);
#endif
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

static enum status read_pixels(const struct heif_image_handle *handle, bool as_stored,
                               const struct heif_view *view, struct tensor *image,
                               struct error *error) {
    struct heif_decoding_options *options = heif_decoding_options_alloc();
    options->ignore_transformations = as_stored;
    options->strict_decoding = true; /* Otherwise a tile that fails is left blank. */
    static const enum heif_chroma layouts[2][2] = {
        {heif_chroma_interleaved_RGB, heif_chroma_interleaved_RGBA},
        {heif_chroma_interleaved_RRGGBB_BE, heif_chroma_interleaved_RRGGBBAA_BE}};
    enum heif_chroma layout = layouts[image->dtype != DT_UINT8][image_channels(image) == 4];
    struct heif_image *source = NULL;
    enum status status =
        check(heif_decode_image(handle, &source, heif_colorspace_RGB, layout, options), error);
    if (status == ST_OK) status = copy_pixels(source, view, image, error);
    if (source) heif_image_release(source);
    heif_decoding_options_free(options);
    return status;
}

/* libheif holds the coded planes and its own RGB copy at once. */
static uint64_t working_bytes(const struct tensor *image) {
    return (uint64_t)(image->dtype == DT_UINT8 ? 6 : 12) * image_width(image) * image_height(image);
}

static enum status read_image(const struct decode_request *request, struct heif_view view,
                              const struct heif_image_handle *handle, struct tensor *image,
                              struct error *error) {
    /* Told to leave an image as stored, an older libheif still transforms its alpha, and then
     * fails. Such an image is read as it is shown, and turned back. */
    bool as_stored = LIBHEIF_HAVE_VERSION(1, 19, 0) || !heif_image_handle_has_alpha_channel(handle);
    view.cropped &= as_stored;
    bool premultiplied = heif_image_handle_has_alpha_channel(handle) &&
                         heif_image_handle_is_premultiplied_alpha(handle);
    *image = image_layout(
        heif_image_handle_get_luma_bits_per_pixel(handle) > 8 ? DT_FLOAT32 : DT_UINT8,
        (as_stored ? heif_image_handle_get_ispe_width : heif_image_handle_get_width)(handle),
        (as_stored ? heif_image_handle_get_ispe_height : heif_image_handle_get_height)(handle),
        3 + premultiplied);
    /* First, so that what --max-memory has no room for never reaches libheif's own allocations. */
    TRY(decoder_allocate(request, image, error));
    TRY(decoder_reserve(request, working_bytes(image), error));
    TRY(read_pixels(handle, as_stored, &view, image, error));
    if (premultiplied) divide_by_alpha(image, CLEAR_IS_KEPT);
    int back = view.orientation == 6 ? 8 : view.orientation == 8 ? 6 : view.orientation;
    return as_stored ? ST_OK : image_orient(image, back, request->allocator, error);
}

static enum status decode_heic(const struct decode_request *request, struct decoded_image *decoded,
                               struct error *error) {
    struct heif_view view;
    TRY(heif_read_view(request, &view, error));
    decoded->orientation = view.orientation;
    struct heif_context *context = heif_context_alloc();
    if (!context) return FAIL_MEMORY(error);
    heif_context_set_max_decoding_threads(context, 0); /* The daemon budgets its own. */
    struct heif_image_handle *handle = NULL;
    enum status status = check(
        heif_context_read_from_memory_without_copy(context, request->data, request->size, NULL),
        error);
    if (status == ST_OK)
        status = check(heif_context_get_primary_image_handle(context, &handle), error);
    if (status == ST_OK) {
        limit_size(context, handle, request->max_pixels);
        status = read_image(request, view, handle, &decoded->image, error);
    }
    if (handle) heif_image_handle_release(handle);
    heif_context_free(context);
    return status;
}

EXPORT_DECODER(decode_heic);
