/* Reads a zip archive that lies in memory: stored and deflated members, zip64 included. Sizes and
 * checksums come from the central directory, so streamed archives need nothing more. Any thread. */
#ifndef SACCADE_PROTO_ARCHIVE_ZIP_H
#define SACCADE_PROTO_ARCHIVE_ZIP_H

#include "proto/core/buffer.h"
#include "proto/core/progress.h"
#include "proto/core/slice.h"

#include <stdint.h>

/* Borrows the archive's bytes. A copy goes on from the same member. */
struct zip {
    const uint8_t *data;
    size_t size;
    size_t next_entry;
    uint64_t members_left;
};

struct zip_member {
    const char *name; /* in the archive, with no NUL after it; a folder's ends in "/" */
    int name_bytes;
    uint64_t size; /* once extracted */

    const uint8_t *packed; /* NULL if it is not where the directory says */
    uint64_t packed_size;
    uint32_t crc;
    int method;
    bool encrypted;
    struct decode_progress progress; /* for the caller to set, if zip_extract may be ended */
};

bool zip_recognise(const void *data, size_t size);

/* Checks the whole directory. ST_UNSUPPORTED_FORMAT says that it is cut short or damaged. */
enum status zip_open(const void *data, size_t size, struct zip *zip, struct error *error);

/* Empty if it has none. */
struct slice zip_comment(const void *data, size_t size);

/* False after the last member. */
bool zip_next(struct zip *zip, struct zip_member *member);

bool zip_name_ends_with(const struct zip_member *member, const char *ending);

/* The first member whose name has that ending, such as "/data.pkl". */
bool zip_find(struct zip zip, const char *ending, struct zip_member *member);

/* Appends the member's contents, which have matched its checksum unless the writer left that out.
 * ST_BODY_TOO_LARGE past max_bytes, before any memory is taken. ST_UNSUPPORTED_FORMAT if it is
 * damaged, encrypted, or compressed in another way. The message calls the member "it". */
enum status zip_extract(const struct zip_member *member, uint64_t max_bytes, struct buffer *out,
                        struct error *error);

/* Whether the member is not compressed, and zip_extract would accept it. Its contents are then at
 * `packed`. */
bool zip_is_stored_and_sound(const struct zip_member *member);

/* True if the directory is damaged or a member differs from its checksum, which libtorch never
 * reads. Bytes that do not begin and end as a zip archive are left to their reader. */
bool zip_has_damaged_member(const void *archive, size_t size);

#endif
