#include "model/repository/archive.h"

#include "proto/archive/onnx.h"
#include "proto/archive/zip.h"
#include "proto/core/text.h"
#include "proto/json/read.h"
#include "runtime/os/file.h"

#include <errno.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

enum {
    FIRST_BYTES = 4096,
    HASHED_BYTES = 1 << 20, /* at a time */
    /* PyTorch compresses only code. Weights that were zipped again shrink far less than this. */
    MAX_INFLATION = 100,
    FREELY_INFLATED_BYTES = 64 << 20,
};

/* What is parsed from these is not counted against --max-memory. */
static const struct parsed_members {
    const char *ending, *what;
    uint64_t max_bytes; /* together */
} parsed[] = {
    {"/extra/saccade.json", "manifest", JSON_MAX_BYTES},
    {".py", "code", 32 << 20},
    {".pkl", "pickled data", 256 << 20},
};

static bool may_be_model(const struct buffer *start) {
    return zip_recognise(start->data, start->size) || onnx_recognise(start->data, start->size);
}

int archive_read(const char *path, size_t room_bytes, struct buffer *archive) {
    size_t max_bytes = room_bytes < MAX_ARCHIVE_BYTES ? room_bytes : MAX_ARCHIVE_BYTES;
    struct file file;
    int failure = file_open(path, &file);
    if (failure) return failure;
    failure = file_read_up_to(&file, FIRST_BYTES, archive);
    if (!failure && may_be_model(archive)) failure = file_read_rest(&file, max_bytes, archive);
    if (failure == EFBIG && file.size <= MAX_ARCHIVE_BYTES && max_bytes == room_bytes)
        failure = ENOMEM;
    file_close(&file);
    return failure;
}

bool archive_hash(const char *path, size_t max_bytes, uint64_t seed, uint64_t *hash) {
    struct file file;
    if (file_open(path, &file) != 0) return false;
    XXH3_state_t state;
    XXH3_INITSTATE(&state);
    XXH3_64bits_reset_withSeed(&state, seed);
    struct buffer piece = {0};
    bool is_whole = false;
    for (size_t done = 0; !is_whole && file.size <= max_bytes && done <= max_bytes;) {
        piece.size = 0;
        if (file_read_up_to(&file, HASHED_BYTES, &piece) != 0) break;
        if (!done && !may_be_model(&piece)) break;
        XXH3_64bits_update(&state, piece.data, piece.size);
        done += piece.size;
        is_whole = piece.size < HASHED_BYTES;
    }
    buffer_free(&piece);
    file_close(&file);
    *hash = XXH3_64bits_digest(&state);
    return is_whole;
}

enum status archive_check_sizes(const struct buffer *archive, size_t room_bytes,
                                struct error *error) {
    struct zip zip;
    char limit[24];
    if (!zip_recognise(archive->data, archive->size) ||
        zip_open(archive->data, archive->size, &zip, &(struct error){0}) != ST_OK)
        return ST_OK;
    uint64_t total = 0, parsed_bytes[LENGTH(parsed)] = {0};
    for (struct zip_member member; zip_next(&zip, &member);) {
        /* The other sums can overflow only if this one does, and then they are not read. */
        if (__builtin_add_overflow(total, member.size, &total)) total = UINT64_MAX;
        for (int i = 0; i < LENGTH(parsed); i++)
            if (zip_name_ends_with(&member, parsed[i].ending)) parsed_bytes[i] += member.size;
    }
    if (total > FREELY_INFLATED_BYTES + (uint64_t)MAX_INFLATION * archive->size)
        return FAIL(error, ST_BAD_MODEL,
                    "it is damaged, or would inflate to over %d times its size; export it again, "
                    "or zip it without compression",
                    MAX_INFLATION);
    for (int i = 0; i < LENGTH(parsed); i++)
        if (parsed_bytes[i] > parsed[i].max_bytes)
            return FAIL(error, ST_BAD_MODEL, "its %s is larger than the limit of %s",
                        parsed[i].what, text_from_bytes(parsed[i].max_bytes, limit));
    return total > room_bytes ? FAIL_MEMORY(error) : ST_OK;
}
