/* HEIC through libheif: the primary image. libheif crops and turns it, and it is turned back here,
 * since told to leave it as stored, libheif 1.15 still transforms its alpha and then fails. */
#include "proto/decoder.h"
#include "proto/heif_boxes.h"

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
    size_t first = 3 * y * width;
    if (image->dtype == DT_UINT8 && step == 3)
        memcpy((uint8_t *)image->data + first, row, 3 * width);
    else
        for (size_t i = 0; i < 3 * width; i++)
            store_scaled(image, first + i,
                         packed_sample(row + i / 3 * step, i % 3, bits > 8 ? 16 : 8),
                         (1U << bits) - 1);
}

static enum status copy_pixels(const struct heif_image *source, const struct tensor *image,
                               struct error *error) {
    enum heif_channel channel = heif_channel_interleaved;
    int stride;
    const uint8_t *plane = heif_image_get_plane_readonly(source, channel, &stride);
    int bits = heif_image_get_bits_per_pixel_range(source, channel);
    if (!plane || bits < 8 || bits > 16 ||
        heif_image_get_width(source, channel) < image_width(image) ||
        heif_image_get_height(source, channel) < image_height(image))
        return FAIL_DAMAGED(error, "HEIC", "its picture is smaller than its boxes declare");
    size_t step = heif_image_get_bits_per_pixel(source, channel) / 8;
    for (size_t y = 0; y < (size_t)image_height(image); y++)
        copy_row(plane + y * stride, step, bits, image, y);
    return ST_OK;
}

static enum status read_pixels(const struct decode_request *request,
                               const struct heif_image_handle *handle, struct tensor *image,
                               struct error *error) {
    /* First, so that what --max-memory has no room for never reaches libheif's own allocations. */
    bool deep = heif_image_handle_get_luma_bits_per_pixel(handle) > 8;
    *image = image_layout(deep ? DT_FLOAT32 : DT_UINT8, heif_image_handle_get_width(handle),
                          heif_image_handle_get_height(handle), 3);
    TRY(decoder_allocate(request, image, error));

    struct heif_decoding_options *options = heif_decoding_options_alloc();
    options->strict_decoding = true; /* Otherwise a tile that fails is left blank. */
    enum heif_chroma layout =
        deep ? heif_chroma_interleaved_RRGGBB_BE : heif_chroma_interleaved_RGB;
    struct heif_image *source = NULL;
    enum status status =
        check(heif_decode_image(handle, &source, heif_colorspace_RGB, layout, options), error);
    if (status == ST_OK) status = copy_pixels(source, image, error);
    if (source) heif_image_release(source);
    heif_decoding_options_free(options);
    return status;
}

static enum status decode_heic(const struct decode_request *request, struct decoded_image *decoded,
                               struct error *error) {
    TRY(heif_read_orientation(request, &decoded->orientation, error));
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
        status = read_pixels(request, handle, &decoded->image, error);
    }
    if (handle) heif_image_handle_release(handle);
    heif_context_free(context);
    TRY(status);
    int turn = decoded->orientation;
    int back = turn == 6 ? 8 : turn == 8 ? 6 : turn;
    return image_orient(&decoded->image, back, request->allocator, error);
}

EXPORT_DECODER(decode_heic);
