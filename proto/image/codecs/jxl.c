/* The first frame of a JPEG XL, through libjxl. Its header does not say how many layers and hidden
 * frames make that one, so libjxl's allocations are counted as they come, for memory and as the
 * measure of its work. */
#include "proto/image/bands.h"
#include "proto/image/decoder.h"

#include <jxl/decode.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#define FORMAT "JPEG XL"

enum {
    MAX_FRAMES = 1 << 16, /* that are counted */
    RESERVE_STEP_BYTES = 1 << 20,
    SPARE_WORK_BYTES = 512 << 20,
    WORK_BYTES_A_SAMPLE = 256
};

struct reader {
    const struct decode_request *request;
    struct error *error;
    enum status status; /* of the first callback that failed */
    size_t held_bytes, reserved_bytes;
    uint64_t work_left_bytes;
    bool is_overworked;
    JxlDecoder *decoder;
    JxlBasicInfo info;
    struct tensor *image;
    int direct_channels;  /* colours and perhaps alpha, which libjxl gives row by row */
    struct tensor planes; /* the image's other channels, which it gives whole */
    int first_plane;      /* among the extra channels */
    bool has_inks, drops_alpha;
};

static bool goes_on(struct reader *reader) {
    if (reader->status == ST_OK) reader->status = decoder_progress(reader->request, reader->error);
    return reader->status == ST_OK;
}

static enum status take_memory(struct reader *reader, size_t bytes) {
    if (bytes > reader->work_left_bytes) {
        reader->is_overworked = true;
        return FAIL(reader->error, ST_TOO_MANY_PIXELS,
                    "the layers and hidden frames of the " FORMAT " hold far more than its picture "
                    "shows; save it again as one layer");
    }
    reader->work_left_bytes -= bytes;
    if (reader->held_bytes + bytes <= reader->reserved_bytes) return ST_OK;
    size_t more = reader->held_bytes + bytes - reader->reserved_bytes + RESERVE_STEP_BYTES;
    TRY(decoder_reserve(reader->request, more, reader->error));
    reader->reserved_bytes += more;
    return ST_OK;
}

union block_header {
    size_t bytes;
    max_align_t alignment;
};

static void *allocate(void *context, size_t bytes) {
    struct reader *reader = context;
    if (!goes_on(reader) || (reader->status = take_memory(reader, bytes)) != ST_OK) return NULL;
    union block_header *header = malloc(sizeof *header + bytes);
    if (!header) {
        reader->status = FAIL_MEMORY(reader->error);
        return NULL;
    }
    reader->held_bytes += header->bytes = bytes;
    return header + 1;
}

static void release(void *context, void *memory) {
    if (!memory) return;
    union block_header *header = (union block_header *)memory - 1;
    ((struct reader *)context)->held_bytes -= header->bytes;
    free(header);
}

/* A task is a group of at most 1024x1024 pixels, or a row. */
static JxlParallelRetCode run_tasks(void *context, void *job, JxlParallelRunInit start,
                                    JxlParallelRunFunction run, uint32_t first, uint32_t end) {
    JxlParallelRetCode code = start(job, 1);
    for (uint32_t task = first; code == 0 && task < end; task++) {
        if (!goes_on(context)) return JXL_PARALLEL_RET_RUNNER_ERROR;
        run(job, task, 0);
    }
    return code;
}

static enum status check(struct reader *reader, JxlDecoderStatus found, JxlDecoderStatus expected) {
    if (reader->status != ST_OK || found == expected) return reader->status;
    if (found == JXL_DEC_NEED_MORE_INPUT) return FAIL_CUT_SHORT(reader->error, FORMAT);
    return FAIL_DAMAGED(reader->error, FORMAT, "it cannot be decoded");
}

static enum status call(struct reader *reader, JxlDecoderStatus found) {
    return check(reader, found, JXL_DEC_SUCCESS);
}

static enum status read_until(struct reader *reader, JxlDecoderStatus event) {
    return check(reader, JxlDecoderProcessInput(reader->decoder), event);
}

static enum status start(struct reader *reader, int events) {
    TRY(call(reader, JxlDecoderSubscribeEvents(reader->decoder, events)));
    return call(reader,
                JxlDecoderSetInput(reader->decoder, reader->request->data, reader->request->size));
}

/* Decides which channels the image has, and where each comes from. */
static enum status choose_channels(struct reader *reader, int *channels) {
    const JxlBasicInfo *info = &reader->info;
    int colors = (int)info->num_color_channels;
    int extras = (int)info->num_extra_channels;
    int black = -1;
    bool is_picture = true;
    for (int i = 0; i < extras; i++) {
        JxlExtraChannelInfo extra;
        TRY(call(reader, JxlDecoderGetExtraChannelInfo(reader->decoder, i, &extra)));
        if (extra.type == JXL_CHANNEL_BLACK && colors == 3) black = i;
        if (extra.type == JXL_CHANNEL_CFA)
            return FAIL(reader->error, ST_UNSUPPORTED_FORMAT,
                        "the " FORMAT " holds a camera's raw mosaic; develop it first");
        is_picture &= colors == 3 || extra.type != JXL_CHANNEL_OPTIONAL;
    }
    bool as_stored;
    TRY(bands_choose(reader->request, FORMAT, colors + extras, is_picture, &as_stored,
                     reader->error));
    reader->has_inks = black >= 0 && !as_stored;
    reader->first_plane = reader->has_inks ? black : 0;
    /* libjxl divides by alpha only when it is asked for alpha. */
    reader->drops_alpha = info->alpha_premultiplied && !as_stored && !reader->has_inks;
    reader->direct_channels = colors + reader->drops_alpha;
    *channels = as_stored ? colors + extras : reader->direct_channels + reader->has_inks;
    return ST_OK;
}

/* A lossy file comes back in the colour space of its original, unless only an ICC profile describes
 * that. Left alone, libjxl would then give linear light, which looks dark. */
static enum status choose_color_space(struct reader *reader) {
    JxlColorEncoding original;
    if (reader->info.uses_original_profile ||
        JxlDecoderGetColorAsEncodedProfile(reader->decoder, JXL_COLOR_PROFILE_TARGET_ORIGINAL,
                                           &original) == JXL_DEC_SUCCESS)
        return ST_OK;
    JxlColorEncoding srgb = {.color_space = reader->info.num_color_channels == 1
                                                ? JXL_COLOR_SPACE_GRAY
                                                : JXL_COLOR_SPACE_RGB,
                             .white_point = JXL_WHITE_POINT_D65,
                             .primaries = JXL_PRIMARIES_SRGB,
                             .transfer_function = JXL_TRANSFER_FUNCTION_SRGB};
    return call(reader, JxlDecoderSetPreferredColorProfile(reader->decoder, &srgb));
}

static void copy_samples(const struct tensor *image, size_t first, const char *from, size_t pixels,
                         size_t channels) {
    size_t sample_bytes = dtype_size(image->dtype);
    size_t stride = sample_bytes * image_channels(image);
    size_t bytes = sample_bytes * channels;
    char *to = (char *)image->data + first * sample_bytes;
    if (bytes == stride)
        memcpy(to, from, pixels * bytes);
    else
        for (size_t i = 0; i < pixels; i++) memcpy(to + i * stride, from + i * bytes, bytes);
}

static void take_row(void *context, size_t x, size_t y, size_t pixels, const void *row) {
    const struct reader *reader = context;
    const struct tensor *image = reader->image;
    copy_samples(image, (y * image_width(image) + x) * image_channels(image), row, pixels,
                 reader->direct_channels);
}

static enum status read_pixels(struct reader *reader) {
    struct tensor *image = reader->image;
    JxlPixelFormat format = {reader->direct_channels,
                             image->dtype == DT_UINT8 ? JXL_TYPE_UINT8 : JXL_TYPE_FLOAT};
    TRY(call(reader, JxlDecoderSetImageOutCallback(reader->decoder, &format, take_row, reader)));
    int planes = image_channels(image) - reader->direct_channels;
    reader->planes = image_layout(image->dtype, image_width(image), image_height(image), planes);
    if (planes) TRY(tensor_allocate(&reader->planes, reader->request->allocator, reader->error));
    size_t pixels = (size_t)image_width(image) * image_height(image);
    size_t plane_bytes = pixels * dtype_size(image->dtype);
    char *stored = reader->planes.data;
    for (int i = 0; i < planes; i++)
        TRY(call(reader,
                 JxlDecoderSetExtraChannelBuffer(reader->decoder, &format, stored + i * plane_bytes,
                                                 plane_bytes, reader->first_plane + i)));
    TRY(read_until(reader, JXL_DEC_FULL_IMAGE));
    for (int i = 0; i < planes; i++)
        copy_samples(image, reader->direct_channels + i, stored + i * plane_bytes, pixels, 1);
    return ST_OK;
}

/* Lossy coding overshoots the range of the integers that it was given. */
static void clamp(const struct tensor *image) {
    float *samples = image->data;
    size_t count = tensor_count(image);
    for (size_t i = 0; i < count; i++) samples[i] = fminf(fmaxf(samples[i], 0), 1);
}

static enum status read_first_frame(struct reader *reader) {
    JxlDecoder *decoder = reader->decoder;
    const JxlBasicInfo *info = &reader->info;
    TRY(call(reader, JxlDecoderSetParallelRunner(decoder, run_tasks, reader)));
    TRY(call(reader, JxlDecoderSetKeepOrientation(decoder, JXL_TRUE)));
    TRY(call(reader, JxlDecoderSetUnpremultiplyAlpha(decoder, JXL_TRUE)));
    TRY(start(reader, JXL_DEC_BASIC_INFO | JXL_DEC_COLOR_ENCODING | JXL_DEC_FULL_IMAGE));
    TRY(read_until(reader, JXL_DEC_BASIC_INFO));
    TRY(call(reader, JxlDecoderGetBasicInfo(decoder, &reader->info)));
    int channels;
    TRY(choose_channels(reader, &channels));
    struct tensor *image = reader->image;
    *image = image_layout(info->bits_per_sample > 8 ? DT_FLOAT32 : DT_UINT8, info->xsize,
                          info->ysize, channels);
    TRY(decoder_allocate(reader->request, image, reader->error));
    reader->work_left_bytes +=
        (uint64_t)WORK_BYTES_A_SAMPLE * info->xsize * info->ysize * (channels > 4 ? channels : 4);

    TRY(read_until(reader, JXL_DEC_COLOR_ENCODING));
    TRY(choose_color_space(reader));
    TRY(read_until(reader, JXL_DEC_NEED_IMAGE_OUT_BUFFER));
    TRY(read_pixels(reader));
    if (image->dtype == DT_FLOAT32 && !info->exponent_bits_per_sample) clamp(image);
    if (reader->has_inks) mix_inks(image);
    if (reader->drops_alpha) image_drop_alpha(image);
    return ST_OK;
}

/* Reads only their headers. The count ends at damage, which does not touch the first frame. */
static enum status count_frames(struct reader *reader, int *frames) {
    JxlDecoderRewind(reader->decoder);
    TRY(start(reader, JXL_DEC_FRAME));
    int count = 0;
    reader->work_left_bytes += SPARE_WORK_BYTES;
    uint64_t allowance = reader->work_left_bytes;
    while (count < MAX_FRAMES && goes_on(reader) &&
           JxlDecoderProcessInput(reader->decoder) == JXL_DEC_FRAME) {
        reader->work_left_bytes = allowance;
        count++;
    }
    if (count > 1) *frames = count;
    return reader->is_overworked ? ST_OK : reader->status;
}

static enum status decode_jxl(const struct decode_request *request, struct decoded_image *decoded,
                              struct error *error) {
    struct reader reader = {request, error, .work_left_bytes = SPARE_WORK_BYTES,
                            .image = &decoded->image};
    reader.decoder = JxlDecoderCreate(&(JxlMemoryManager){&reader, allocate, release});
    if (!reader.decoder) return reader.status;
    enum status status = read_first_frame(&reader);
    tensor_free(&reader.planes);
    if (status == ST_OK) decoded->orientation = (int)reader.info.orientation;
    if (status == ST_OK && reader.info.have_animation)
        status = count_frames(&reader, &decoded->frames);
    JxlDecoderDestroy(reader.decoder);
    return status;
}

EXPORT_DECODER(decode_jxl);
