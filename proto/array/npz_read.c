#include "proto/array/npz.h"

#include "proto/archive/zip.h"
#include "proto/array/npy.h"

#include <string.h>
#include <strings.h>

/* Passes over folders, and what the Finder adds to an archive. */
static bool next_file(struct zip *zip, struct zip_member *member) {
    static const char finder[] = "__MACOSX/";
    while (zip_next(zip, member)) {
        bool is_finders = (size_t)member->name_bytes >= strlen(finder) &&
                          memcmp(member->name, finder, strlen(finder)) == 0;
        if (!is_finders && !zip_name_ends_with(member, "/")) return true;
    }
    return false;
}

static bool is_named_as_image(const struct zip_member *member) {
    static const char *const extensions[] = {".jpg",  ".jpeg", ".png", ".webp", ".tif",
                                             ".tiff", ".bmp",  ".gif", ".heic", ".heif",
                                             ".avif", ".pgm",  ".ppm", ".jxl",  ".jp2"};
    for (int i = 0; i < LENGTH(extensions); i++) {
        int length = (int)strlen(extensions[i]);
        if (member->name_bytes > length &&
            strncasecmp(member->name + member->name_bytes - length, extensions[i], length) == 0)
            return true;
    }
    return false;
}

static enum status refuse_other_kinds(struct zip zip, struct error *error) {
    for (struct zip_member member; next_file(&zip, &member);) {
        if (zip_name_ends_with(&member, "/data.pkl"))
            return FAIL(error, ST_UNSUPPORTED_FORMAT,
                        "the file is from torch.save or a model, and reading one can run "
                        "code; " ARRAYS_HOW_TO_WRITE);
        if (is_named_as_image(&member))
            return FAIL(error, ST_UNSUPPORTED_FORMAT,
                        "the file is a zip archive of images; send them as a tar stream or a "
                        "multipart form, as in tar c FOLDER | curl -T - URL");
    }
    return ST_OK;
}

/* Some writers leave ".npy" off the names, which numpy.load allows. */
static enum status read_names(const struct arrays_request *request, struct zip zip,
                              struct arrays *arrays, struct error *error) {
    uint64_t bytes = 0;
    for (struct zip_member member; next_file(&zip, &member);) {
        size_t extension = zip_name_ends_with(&member, ".npy") ? strlen(".npy") : 0;
        TRY(arrays_add(arrays, member.name, member.name_bytes - extension, error));
        if (__builtin_add_overflow(bytes, member.size, &bytes)) bytes = UINT64_MAX;
    }
    return arrays_check_bytes(request, bytes, error);
}

static enum status read_npy(const uint8_t *data, size_t size, struct allocator *allocator,
                            struct named_tensor *array, struct error *error) {
    if (!npy_recognise(data, size))
        return FAIL(error, ST_UNSUPPORTED_FORMAT,
                    "the file is a zip archive whose member '%s' is not a .npy "
                    "array; " ARRAYS_HOW_TO_WRITE,
                    array->name);
    enum status status = npy_read(data, size, allocator, &array->tensor, error);
    if (status != ST_OK) error_prefix(error, "in '%s', ", array->name);
    return status;
}

static enum status read_extracted(const struct zip_member *member, struct allocator *allocator,
                                  struct named_tensor *array, struct error *error) {
    struct buffer contents = {.allocator = allocator};
    enum status status = zip_extract(member, member->size, &contents, error);
    if (status == ST_UNSUPPORTED_FORMAT)
        status = FAIL(error, ST_BAD_ARRAY,
                      "the .npz file's member '%s' cannot be read: %s; write the file again with "
                      "numpy.savez",
                      array->name, error->message);
    if (status == ST_OK)
        status = read_npy((const uint8_t *)contents.data, contents.size, allocator, array, error);
    buffer_free(&contents);
    return status;
}

static enum status read_member(const struct arrays_request *request,
                               const struct zip_member *member, struct named_tensor *array,
                               struct error *error) {
    if (!zip_is_stored_and_sound(member))
        return read_extracted(member, request->allocator, array, error);
    if (request->borrows && npy_is_plain(member->packed, member->size, &array->tensor))
        return ST_OK;
    return read_npy(member->packed, member->size, request->allocator, array, error);
}

enum status npz_read(const struct arrays_request *request, struct arrays *arrays,
                     struct error *error) {
    struct zip zip;
    if (zip_open(request->data, request->size, &zip, error) != ST_OK)
        return FAIL(error, ST_BAD_ARRAY,
                    "the .npz or zip file cannot be read: %s; send the whole file", error->message);
    TRY(refuse_other_kinds(zip, error));
    TRY(read_names(request, zip, arrays, error));
    struct zip_member member;
    for (int i = 0; next_file(&zip, &member); i++) {
        member.progress = request->progress;
        TRY(read_member(request, &member, &arrays->items[i], error));
    }
    return ST_OK;
}
