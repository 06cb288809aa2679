#include "proto/image/codecs/tiff_file.h"

#include "proto/image/decoder.h"

#include <stdio.h>
#include <string.h>

enum { MAX_SCANS = 24 }; /* libjpeg writes at most 18. */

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
    static const char *const unsupported[] = {
        "not supported", "not implemented", "not configured",   "an not handle",
        "Cannot handle", "carries no",      "Unsupported JPEG", NULL};
    (void)tiff, (void)module;
    struct tiff_file *file = context;
    char message[sizeof file->complaint];
    vsnprintf(message, sizeof message, format, arguments);
    file->cut_short |= mentions(message, past_the_end);
    /* While it opens, warnings about unknown tags come before the error that stops it. */
    if ((!file->tiff || !file->complaint[0]) && !mentions(message, harmless) &&
        !strstr(message, "Failed to read directory")) {
        memcpy(file->complaint, message, strlen(message) + 1);
        file->unsupported = mentions(message, unsupported) && !strstr(message, "zero number");
    }
    return 1;
}

static uint32_t count_blocks(TIFF *tiff) {
    return TIFFIsTiled(tiff) ? TIFFNumberOfTiles(tiff) : TIFFNumberOfStrips(tiff);
}

static bool has_pixels_past_the_end(const struct tiff_file *file) {
    TIFF *tiff = file->tiff;
    size_t size = file->request->size;
    uint32_t blocks = count_blocks(tiff);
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
    if (file->complaint[0] && file->unsupported)
        return FAIL(error, ST_UNSUPPORTED_FORMAT,
                    "the server's libtiff cannot read this kind of TIFF (%s); save it with LZW or "
                    "Deflate",
                    file->complaint);
    return FAIL_DAMAGED(error, "TIFF", file->complaint[0] ? file->complaint : "it cannot be read");
}

/* Coded data never holds the bytes of a marker. */
static int count_scans(const uint8_t *data, size_t size) {
    int scans = 0;
    const uint8_t *end = data + size;
    for (const uint8_t *at = data; scans <= MAX_SCANS && (at = memmem(at, end - at, "\xff\xda", 2));
         at += 2)
        scans++;
    return scans;
}

enum status tiff_file_check_blocks(const struct tiff_file *file, uint64_t block_bytes,
                                   struct error *error) {
    enum { HEADER_BYTES = 1024 };
    TIFF *tiff = file->tiff;
    const struct decode_request *request = file->request;
    uint16_t compression;
    TIFFGetFieldDefaulted(tiff, TIFFTAG_COMPRESSION, &compression);
    uint32_t blocks = count_blocks(tiff);
    /* Blocks may share their bytes, as blank tiles do. */
    uint64_t bytes_left = request->size;
    int most_scans = 0;
    for (uint32_t i = 0; i < blocks; i++) {
        TRY(decoder_progress(request, error));
        uint64_t offset = TIFFGetStrileOffset(tiff, i);
        uint64_t bytes = TIFFGetStrileByteCount(tiff, i);
        if (offset > request->size || bytes > request->size - offset)
            continue; /* libtiff's to name */
        bytes_left += 2 * block_bytes + HEADER_BYTES;
        if (bytes > bytes_left)
            return FAIL_DAMAGED(error, "TIFF",
                                "its strips or tiles share far more bytes than they need");
        bytes_left -= bytes;
        int scans =
            compression == COMPRESSION_JPEG ? count_scans(request->data + offset, bytes) : 0;
        if (scans > most_scans) most_scans = scans;
    }
    if (most_scans > MAX_SCANS)
        return FAIL(error, ST_BAD_IMAGE,
                    "a strip or tile of the TIFF is a JPEG of more than %d scans; save it again",
                    MAX_SCANS);
    /* libjpeg then holds all its coefficients. */
    return most_scans > 1 ? decoder_reserve(request, 2 * block_bytes, error) : ST_OK;
}

enum status tiff_file_open(struct tiff_file *file, const struct decode_request *request,
                           struct tiff_page page, struct error *error) {
    enum { SPARE_BYTES = 64 << 20, TAG_GROWTH = 4 }; /* It widens the offsets of strips. */
    if (page.tag_bytes > 2 * request->size)
        return FAIL_DAMAGED(error, "TIFF", "its tags hold more than the file does");
    TRY(decoder_reserve(request, TAG_GROWTH * page.tag_bytes, error));
    *file = (struct tiff_file){.request = request};
    TIFFOpenOptions *options = TIFFOpenOptionsAlloc();
    if (!options) return FAIL_MEMORY(error);
    TIFFOpenOptionsSetErrorHandlerExtR(options, on_message, file);
    TIFFOpenOptionsSetWarningHandlerExtR(options, on_message, file);
    TIFFOpenOptionsSetMaxSingleMemAlloc(options, (tmsize_t)(4 * request->max_pixels + SPARE_BYTES));
    TIFF *tiff = TIFFClientOpenExt("the file", page.offset ? "rh" : "r", file, read_bytes,
                                   write_nothing, seek, close_nothing, size_of, map, NULL, options);
    TIFFOpenOptionsFree(options);
    bool is_open = tiff && (!page.offset || TIFFSetSubDirectory(tiff, page.offset));
    if (is_open) file->complaint[0] = '\0';
    enum status status = tiff_file_check(file, is_open, error);
    if (status == ST_OK)
        file->tiff = tiff;
    else if (tiff)
        TIFFClose(tiff);
    return status;
}
