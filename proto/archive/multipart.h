/* Multipart bodies (RFC 2046 and 7578) as streams. That includes MJPEG, whose parts are JPEGs with
 * no disposition, and which has no closing boundary. One thread at a time; no I/O. */
#ifndef SACCADE_PROTO_ARCHIVE_MULTIPART_H
#define SACCADE_PROTO_ARCHIVE_MULTIPART_H

#include "proto/archive/member.h"

enum {
    MULTIPART_BOUNDARY_BYTES = 256, /* with its NUL; the standard allows 70 characters */
    MULTIPART_OPENING_BYTES = 4096, /* the first boundary must come within these */
    MULTIPART_HEAD_BYTES = 32768,   /* all of one part's headers */
};

/* The members are private. */
struct multipart_reader {
    enum {
        MULTIPART_PREAMBLE,
        MULTIPART_AFTER_BOUNDARY,
        MULTIPART_AFTER_DASH,
        MULTIPART_HEAD,
        MULTIPART_CONTENT,
        MULTIPART_COUNTED_FRAME,
        MULTIPART_SKIPPING, /* a nested body's preamble or epilogue, or what follows a counted frame
                             */
        MULTIPART_EPILOGUE
    } state;
    struct multipart_delimiter {
        char text[MULTIPART_BOUNDARY_BYTES + 4]; /* a line end, two dashes and the boundary */
        size_t size;
    } delimiter, outer; /* outer is empty except inside a nested body */
    size_t matched;     /* bytes that are held back, since they may begin the delimiter */
    size_t preamble_bytes;
    bool is_declared, is_mjpeg;
    uint64_t frame_bytes; /* that are left */
    char head[MULTIPART_HEAD_BYTES];
    size_t head_size, line_size;
    char name[MEMBER_NAME_BYTES];
};

/* The boundary that a Content-Type other than MJPEG's declares, or "". content_type may be NULL. */
void multipart_declared_boundary(const char *content_type, char boundary[MULTIPART_BOUNDARY_BYTES]);

/* Looks in the text that a body begins with for the declared boundary, or for any other that a
 * Content- header follows. On a yes, a reader that is not NULL is ready for the first byte. */
enum recognition multipart_recognise(struct slice start, const char *declared_boundary,
                                     struct multipart_reader *reader);

/* Uses input up to the next event. After a failure it cannot go on. */
enum status multipart_read(struct multipart_reader *reader, struct slice *input,
                           struct member_event *event, struct error *error);

/* At the body's end: true if that ends a frame which gave no length. */
bool multipart_end_frame(struct multipart_reader *reader);

/* Whether the closing boundary has been read, or MJPEG is between frames. */
bool multipart_is_complete(const struct multipart_reader *reader);

#endif
