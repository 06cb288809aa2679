#include "proto/image/codecs/tiff_file.h"

#include "proto/image/decoder.h"

#include <stdio.h>
#include <string.h>

static tmsize_t read_bytes(thandle_t handle, void *to, tmsize_t count) {
    struct tiff_file *file = handle;
    size_t size = file->request->size;
    if (file->position > size || (size_t)count > size - file->position) return 0;
    memcpy(to, file->request->data + file->position, count);
    file->position += count;
    return count;
}

static tmsize_t write_nothing(thandle_t handle, void *from, tmsize_t count) {
    (void)handle, (void)from, (void)count;
    return 0;
}

static toff_t size_of(thandle_t handle) {
    return ((struct tiff_file *)handle)->request->size;
}

static toff_t seek(thandle_t handle, toff_t offset, int whence) {
    struct tiff_file *file = handle;
    toff_t base = whence == SEEK_SET ? 0 : whence == SEEK_CUR ? file->position : size_of(file);
    return file->position = base + offset;
}

static int close_nothing(thandle_t handle) {
    (void)handle;
    return 0;
}

/* Spares libtiff a copy of each strip. */
static int map(thandle_t handle, void **base, toff_t *size) {
    *base = (void *)((struct tiff_file *)handle)->request->data;
    *size = size_of(handle);
    return 1;
}

static bool mentions(const char *text, const char *const *phrases) {
    for (; *phrases; phrases++)
        if (strstr(text, *phrases)) return true;
    return false;
}

/* Returning 1 keeps the message from libtiff's global handler, which prints. */
static int on_message(TIFF *tiff, void *context, const char *module, const char *format,
                      va_list arguments) {
    static const char *const harmless[] = {
        "Old-style LZW",    "old-style JPEG", "progressive mode", "exceeds expected dimensions",
        "extraneous bytes", "Subsampling",    "subsampling",      NULL};
    static const char *const past_the_end[] = {
        "Read error", "Can not read TIFF directory", "Cannot read TIFF header",
        "IO error",   "greater than filesize",       NULL};
    (void)tiff, (void)module;
    struct tiff_file *file = context;
    char message[sizeof file->complaint];
    vsnprintf(message, sizeof message, format, arguments);
    file->cut_short |= mentions(message, past_the_end);
    /* While it opens, warnings about unknown tags come before the error that stops it. */
    if ((!file->tiff || !file->complaint[0]) && !mentions(message, harmless) &&
        !strstr(message, "Failed to read directory"))
        memcpy(file->complaint, message, strlen(message) + 1);
    return 1;
}

static bool has_pixels_past_the_end(const struct tiff_file *file) {
    TIFF *tiff = file->tiff;
    size_t size = file->request->size;
    uint32_t blocks = TIFFIsTiled(tiff) ? TIFFNumberOfTiles(tiff) : TIFFNumberOfStrips(tiff);
    for (uint32_t i = 0; i < blocks; i++) {
        uint64_t offset = TIFFGetStrileOffset(tiff, i);
        if (offset > size || TIFFGetStrileByteCount(tiff, i) > size - offset) return true;
    }
    return false;
}

enum status tiff_file_check(const struct tiff_file *file, bool succeeded, struct error *error) {
    if (succeeded && !file->complaint[0] && !file->cut_short) return ST_OK;
    if (file->cut_short || (file->tiff && has_pixels_past_the_end(file)))
        return FAIL_CUT_SHORT(error, "TIFF");
    return FAIL_DAMAGED(error, "TIFF", file->complaint[0] ? file->complaint : "it cannot be read");
}

enum status tiff_file_open(struct tiff_file *file, const struct decode_request *request,
                           struct error *error) {
    enum { SPARE_BYTES = 64 << 20 };
    *file = (struct tiff_file){.request = request};
    TIFFOpenOptions *options = TIFFOpenOptionsAlloc();
    if (!options) return FAIL_MEMORY(error);
    TIFFOpenOptionsSetErrorHandlerExtR(options, on_message, file);
    TIFFOpenOptionsSetWarningHandlerExtR(options, on_message, file);
    TIFFOpenOptionsSetMaxSingleMemAlloc(options, (tmsize_t)(4 * request->max_pixels + SPARE_BYTES));
    TIFF *tiff = TIFFClientOpenExt("the file", "r", file, read_bytes, write_nothing, seek,
                                   close_nothing, size_of, map, NULL, options);
    TIFFOpenOptionsFree(options);
    if (tiff) file->complaint[0] = '\0';
    enum status status = tiff_file_check(file, tiff != NULL, error);
    if (status == ST_OK)
        file->tiff = tiff;
    else if (tiff)
        TIFFClose(tiff);
    return status;
}
