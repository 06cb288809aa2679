/* The first frame of a GIF, through giflib. Later frames are only counted. */
#include "proto/image/decoder.h"
#include "proto/image/gif_frames.h"

#include <gif_lib.h>
#include <string.h>

enum {
    MAX_PIXELS_A_BYTE = 4096, /* No code stands for more. */
    MAX_BYTES_A_PIXEL = 4, /* The rest would be codes that only clear the table, which is slow. */
    SPARE_BYTES = 1 << 16
};

struct reader {
    const struct decode_request *request;
    struct error *error;
    enum status status; /* of a read that failed */
    size_t position, limit;
};

static enum status check_read(const struct reader *reader, size_t end) {
    if (end > reader->request->size) return FAIL_CUT_SHORT(reader->error, "GIF");
    if (end > reader->limit)
        return FAIL_DAMAGED(reader->error, "GIF", "its first frame has far more codes than pixels");
    return decoder_progress(reader->request, reader->error);
}

static int read_bytes(GifFileType *gif, GifByteType *to, int count) {
    struct reader *reader = gif->UserData;
    if (reader->status == ST_OK) reader->status = check_read(reader, reader->position + count);
    if (reader->status != ST_OK) return 0;
    memcpy(to, reader->request->data + reader->position, count);
    reader->position += count;
    return count;
}

static enum status explain(const struct reader *reader, int code, struct error *error) {
    if (reader->status != ST_OK) return reader->status;
    if (code == D_GIF_ERR_NOT_ENOUGH_MEM) return FAIL_MEMORY(error);
    const char *cause = GifErrorString(code);
    return FAIL_DAMAGED(error, "GIF", cause ? cause : "it has no frame");
}

/* As in Pillow, what the frame leaves of the screen has its transparent colour, or the first. */
static bool find_first_frame(GifFileType *gif, int *backdrop) {
    GifRecordType record;
    while (DGifGetRecordType(gif, &record) && record != TERMINATE_RECORD_TYPE) {
        if (record == IMAGE_DESC_RECORD_TYPE) return DGifGetImageDesc(gif);
        int code;
        GifByteType *block;
        GraphicsControlBlock control;
        if (!DGifGetExtension(gif, &code, &block)) return false;
        if (block && code == GRAPHICS_EXT_FUNC_CODE &&
            DGifExtensionToGCB(block[0], block + 1, &control) &&
            control.TransparentColor != NO_TRANSPARENT_COLOR)
            *backdrop = control.TransparentColor;
        while (block)
            if (!DGifGetExtensionNext(gif, &block)) return false;
    }
    return false;
}

static bool read_indices(GifFileType *gif, const struct tensor *image) {
    static const struct { int first, step; } passes[] = {{0, 1}, {0, 8}, {4, 8}, {2, 4}, {1, 2}};
    const GifImageDesc *frame = &gif->Image;
    struct reader *reader = gif->UserData;
    reader->limit = reader->position + SPARE_BYTES;
    for (int pass = frame->Interlace; pass < (frame->Interlace ? LENGTH(passes) : 1); pass++)
        for (int y = passes[pass].first; y < frame->Height; y += passes[pass].step) {
            size_t start = (size_t)(frame->Top + y) * image_width(image) + frame->Left;
            reader->limit += (size_t)MAX_BYTES_A_PIXEL * frame->Width;
            if (!DGifGetLine(gif, (uint8_t *)image->data + start, frame->Width)) return false;
        }
    return true;
}

static int larger(int a, int b) {
    return a > b ? a : b;
}

static enum status read_first_frame(GifFileType *gif, const struct reader *reader,
                                    struct tensor *image, struct error *error) {
    int backdrop = 0;
    const GifImageDesc *frame = &gif->Image;
    if (!find_first_frame(gif, &backdrop)) return explain(reader, gif->Error, error);
    if (frame->Width == 0 || frame->Height == 0)
        return FAIL_DAMAGED(error, "GIF", "its first frame is empty");
    *image = image_layout(DT_UINT8, larger(gif->SWidth, frame->Left + frame->Width),
                          larger(gif->SHeight, frame->Top + frame->Height), 1);
    size_t painted = (size_t)frame->Width * frame->Height;
    TRY(decoder_check_painted(reader->request, image, painted, error));
    if (painted / MAX_PIXELS_A_BYTE > reader->request->size) return FAIL_CUT_SHORT(error, "GIF");
    TRY(decoder_allocate(reader->request, image, error));
    memset(image->data, backdrop, tensor_bytes(image));
    if (!read_indices(gif, image)) return explain(reader, gif->Error, error);

    const ColorMapObject *map = frame->ColorMap ? frame->ColorMap : gif->SColorMap;
    if (!map) return ST_OK; /* The indices are levels of gray. */
    struct palette palette = {0};
    memcpy(palette.colors, map->Colors, map->ColorCount * sizeof *palette.colors);
    return apply_palette(image, &palette, reader->request->allocator, error);
}

static enum status decode_gif(const struct decode_request *request, struct decoded_image *decoded,
                              struct error *error) {
    struct reader reader = {request, error, .limit = SIZE_MAX};
    int code;
    GifFileType *gif = DGifOpen(&reader, read_bytes, &code);
    if (!gif) return explain(&reader, code, error);
    enum status status = read_first_frame(gif, &reader, &decoded->image, error);
    DGifCloseFile(gif, &code);
    if (status == ST_OK)
        decoded->frames = larger(1, gif_count_frames(request->data, request->size));
    return status;
}

EXPORT_DECODER(decode_gif);
