/* JPEG 2000. OpenJPEG is given the bare codestream, and the palette and the colours are applied
 * here, since it applies them only to a picture that is decoded all at once. */
#include "proto/image/bands.h"
#include "proto/image/decoder.h"
#include "proto/image/jpeg2000_header.h"

#include <math.h>
#include <openjpeg.h>
#include <stdio.h>

#define FORMAT "JPEG 2000"

/* OpenJPEG has no progress callback. It reads between tiles, through a buffer that is kept short
 * for that reason, and a picture of one tile is asked for in strips. */
enum { BUFFER_BYTES = 16, STRIP_SAMPLES = 4 << 20, STRIP_ROWS = 256 };

struct reader {
    const struct decode_request *request;
    const struct jpeg2000_header *header;
    struct error *error;
    enum status status; /* of the callback that failed */
    bool inverts;       /* inks, so that paper is full scale */
    size_t position;
    char complaint[160];
};

static OPJ_SIZE_T read_bytes(void *to, OPJ_SIZE_T count, void *context) {
    struct reader *reader = context;
    struct cursor rest = skipping(reader->header->codestream, reader->position);
    if (reader->status == ST_OK) reader->status = decoder_progress(reader->request, reader->error);
    if (reader->status != ST_OK || !rest.size) return (OPJ_SIZE_T)-1;
    if (count > rest.size) count = rest.size;
    memcpy(to, rest.at, count);
    reader->position += count;
    return count;
}

static OPJ_OFF_T skip_bytes(OPJ_OFF_T count, void *context) {
    ((struct reader *)context)->position += count;
    return count;
}

static OPJ_BOOL seek(OPJ_OFF_T position, void *context) {
    ((struct reader *)context)->position = position;
    return OPJ_TRUE;
}

static void on_error(const char *message, void *context) {
    struct reader *reader = context;
    if (reader->complaint[0]) return;
    snprintf(reader->complaint, sizeof reader->complaint, "%.*s", (int)strcspn(message, "\n"),
             message);
}

static enum status check(const struct reader *reader, bool succeeded) {
    if (succeeded || reader->status != ST_OK) return reader->status;
    const char *cause = reader->complaint[0] ? reader->complaint : "it cannot be decoded";
    if (!reader->header->has_extensions) return FAIL_DAMAGED(reader->error, FORMAT, cause);
    return FAIL(reader->error, ST_UNSUPPORTED_FORMAT,
                "the " FORMAT " file has extensions of Part 2 that are not read (%s); send a TIFF "
                "or a PNG",
                cause);
}

static int64_t clamp(int64_t value, int64_t most) {
    return value < 0 ? 0 : value > most ? most : value;
}

/* Row y of one channel. As in Pillow, a subsampled component's samples are repeated. */
static void copy_row(const struct reader *reader, const opj_image_t *source, int index, size_t y,
                     const struct tensor *image) {
    const struct jpeg2000_header *header = reader->header;
    const struct jpeg2000_channel *channel = &header->channels[index];
    const opj_image_comp_t *plane = &source->comps[channel->component];
    int64_t row = (int64_t)((header->top + y) / plane->dy) - plane->y0;
    const int32_t *samples = plane->data + clamp(row, plane->h - 1) * plane->w;
    uint32_t white = UINT32_MAX >> (32 - channel->bits);
    /* Flipping the sign bit moves a signed type's least value to 0. */
    uint32_t flip = (channel->is_signed ? white / 2 + 1 : 0) ^ (reader->inverts ? white : 0);
    size_t channels = image_channels(image);
    size_t to = y * header->width * channels + index;
    for (size_t x = 0; x < header->width; x++, to += channels) {
        int64_t column =
            (int64_t)(plane->dx == 1 ? header->left + x : (header->left + x) / plane->dx);
        int64_t value = samples[clamp(column - plane->x0, plane->w - 1)];
        if (channel->is_indexed) {
            size_t entry = clamp(value, (int64_t)header->palette_entries - 1);
            value = (int64_t)number_at(
                header->palette, entry * header->palette_entry_bytes + channel->palette_offset,
                (channel->bits + 7) / 8);
        }
        uint32_t level = ((uint32_t)value ^ flip) & white;
        if (white == UINT8_MAX && image->dtype == DT_UINT8)
            ((uint8_t *)image->data)[to] = (uint8_t)level;
        else
            store_scaled(image, to, level, white);
    }
}

static enum status copy_rows(const struct reader *reader, const opj_image_t *source, uint32_t first,
                             uint32_t end, const struct tensor *image) {
    bool is_whole = source->numcomps == (uint32_t)reader->header->components;
    for (uint32_t i = 0; i < source->numcomps; i++)
        is_whole &= source->comps[i].data && source->comps[i].w && source->comps[i].h;
    TRY(check(reader, is_whole));
    for (uint32_t y = first; y < end; y++) {
        TRY(decoder_progress(reader->request, reader->error));
        for (int i = 0; i < image_channels(image); i++) copy_row(reader, source, i, y, image);
    }
    return ST_OK;
}

static uint32_t strip_rows(const struct jpeg2000_header *header) {
    uint64_t rows =
        (STRIP_SAMPLES / (header->samples / header->height) / STRIP_ROWS + 1) * STRIP_ROWS;
    return header->tiles > 1 || 2 * rows > header->height ? header->height : (uint32_t)rows;
}

/* Samples are 32 bits wide there. It holds those that are asked for, and a copy of one tile's. */
static uint64_t working_bytes(const struct jpeg2000_header *header) {
    uint64_t samples = header->samples / header->height * strip_rows(header);
    if (header->tiles > 1) return header->index_bytes + 4 * (samples + header->tile_samples);
    return header->index_bytes + (samples < header->samples ? 24 : 5) * samples;
}

static enum status read_strips(struct reader *reader, opj_codec_t *codec, opj_stream_t *stream,
                               opj_image_t *source, const struct tensor *image) {
    const struct jpeg2000_header *header = reader->header;
    uint32_t rows = strip_rows(header);
    for (uint32_t y = 0, end; y < header->height; y = end) {
        /* The last takes what is left over, which alone might hold no subsampled row. */
        end = header->height - y < 2 * rows ? header->height : y + rows;
        if (rows < header->height)
            TRY(check(reader, opj_set_decode_area(codec, source, (int32_t)header->left,
                                                  (int32_t)(header->top + y),
                                                  (int32_t)(header->left + header->width),
                                                  (int32_t)(header->top + end))));
        TRY(check(reader, opj_decode(codec, stream, source)));
        TRY(copy_rows(reader, source, y, end, image));
    }
    return ST_OK;
}

static enum status read_pixels(struct reader *reader, const struct tensor *image) {
    opj_codec_t *codec = opj_create_decompress(OPJ_CODEC_J2K);
    opj_stream_t *stream = opj_stream_create(BUFFER_BYTES, OPJ_TRUE);
    opj_image_t *source = NULL;
    enum status status = codec && stream ? ST_OK : FAIL_MEMORY(reader->error);
    if (status == ST_OK) {
        opj_stream_set_user_data(stream, reader, NULL);
        opj_stream_set_user_data_length(stream, reader->header->codestream.size);
        opj_stream_set_read_function(stream, read_bytes);
        opj_stream_set_skip_function(stream, skip_bytes);
        opj_stream_set_seek_function(stream, seek);
        opj_set_error_handler(codec, on_error, reader);
        opj_dparameters_t parameters;
        opj_set_default_decoder_parameters(&parameters);
        status = check(reader, opj_setup_decoder(codec, &parameters) &&
                                   opj_decoder_set_strict_mode(codec, OPJ_TRUE) &&
                                   opj_read_header(stream, codec, &source));
    }
    if (status == ST_OK && source) status = read_strips(reader, codec, stream, source, image);
    opj_image_destroy(source);
    opj_stream_destroy(stream);
    opj_destroy_codec(codec);
    return status;
}

static void ycc_to_rgb(const struct tensor *image, int bits) {
    bool bytes = image->dtype == DT_UINT8;
    double white = bytes ? 255 : 1;
    double neutral = white * ldexp(0.5, bits) / (ldexp(1, bits) - 1);
    size_t count = tensor_count(image);
    for (size_t i = 0; i < count; i += image_channels(image)) {
        double luma = tensor_value(image, i) + (bytes ? 0.5 : 0);
        double blue = tensor_value(image, i + 1) - neutral;
        double red = tensor_value(image, i + 2) - neutral;
        double rgb[] = {luma + 1.402 * red, luma - 0.344136 * blue - 0.714136 * red,
                        luma + 1.772 * blue};
        for (size_t c = 0; c < 3; c++) tensor_set_value(image, i + c, fmin(fmax(rgb[c], 0), white));
    }
}

/* Where it is not named, Pillow's rule. */
static enum jpeg2000_space space_of(const struct jpeg2000_header *header) {
    const struct jpeg2000_channel *channels = header->channels;
    int count = header->channel_count;
    if (count < 3) return SPACE_GRAY;
    if (header->space == SPACE_CMYK && count == 3) return SPACE_RGB;
    if (header->space != SPACE_UNNAMED) return header->space;
    if (count > 4) return SPACE_GRAY;
    return channels[1].step_x * channels[1].step_y > channels[0].step_x * channels[0].step_y
               ? SPACE_YCC
               : SPACE_RGB;
}

static enum status decode_jpeg2000(const struct decode_request *request,
                                   struct decoded_image *decoded, struct error *error) {
    struct jpeg2000_header header;
    TRY(jpeg2000_read_header(request, &header, error));
    decoded->frames = header.frames;
    enum jpeg2000_space space = space_of(&header);
    int colors = space == SPACE_GRAY ? 1 : space == SPACE_CMYK ? 4 : 3;
    int count = header.channel_count;
    bool as_stored;
    TRY(bands_choose(request, FORMAT, count, count <= colors + 1, &as_stored, error));
    bool divides = header.premultiplied && !as_stored && count > colors && space != SPACE_CMYK;
    int channels = as_stored ? count : colors + divides;
    bool deep = false;
    for (int i = 0; i < channels; i++) deep |= header.channels[i].bits > 8;
    struct tensor *image = &decoded->image;
    *image = image_layout(deep ? DT_FLOAT32 : DT_UINT8, header.width, header.height, channels);
    TRY(decoder_allocate(request, image, error));
    TRY(decoder_reserve(request, working_bytes(&header), error));
    struct reader reader = {request, &header, error, .inverts = space == SPACE_CMYK && !as_stored};
    TRY(read_pixels(&reader, image));
    if (space == SPACE_YCC) ycc_to_rgb(image, header.channels[1].bits);
    if (reader.inverts) mix_inks(image);
    if (divides) divide_by_alpha(image, CLEAR_IS_BLACK);
    return ST_OK;
}

EXPORT_DECODER(decode_jpeg2000);
