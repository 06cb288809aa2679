/* Tar archives as streams: v7, ustar, GNU and pax are read, and ustar is written.
 * One thread at a time; no I/O. */
#ifndef SACCADE_PROTO_ARCHIVE_TAR_H
#define SACCADE_PROTO_ARCHIVE_TAR_H

#include "proto/archive/member.h"
#include "proto/core/buffer.h"

#include <time.h>

enum { TAR_BLOCK_BYTES = 512, TAR_MAX_PAX_BYTES = 4 << 20, TAR_SHORT_NAME_BYTES = 100 };

/* Zeroed is ready for an archive's first byte. The members are private. */
struct tar_reader {
    enum { TAR_HEADER, TAR_SPARSE_MAP, TAR_FILE, TAR_LONG_NAME, TAR_PAX, TAR_SKIP } state;
    char block[TAR_BLOCK_BYTES];
    size_t block_size;
    uint64_t left_bytes, padding_bytes;
    bool at_end;
    struct buffer extension;

    /* What extension headers have said about the next member. */
    struct {
        bool has_name, has_size, is_sparse;
        uint64_t size;
    } next;
    char name[MEMBER_NAME_BYTES];
};

/* By the first header's checksum, since v7 has no signature. */
enum recognition tar_recognise(struct slice start);

/* Uses input up to the next event. Folders are passed over. After a failure it cannot go on. */
enum status tar_read(struct tar_reader *reader, struct slice *input, struct member_event *event,
                     struct error *error);

/* Whether the archive is whole if it ends here. */
bool tar_is_complete(const struct tar_reader *reader);

void tar_reader_free(struct tar_reader *reader);

/* A member is its header, its bytes and its padding. The name must fit TAR_SHORT_NAME_BYTES. */
void tar_write_header(struct buffer *out, const char *name, uint64_t size, time_t modified);
void tar_write_padding(struct buffer *out, uint64_t size);
void tar_write_end(struct buffer *out);

#endif
