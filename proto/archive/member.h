/* What the tar and multipart readers report: each member's beginning, its bytes, and its end. */
#ifndef SACCADE_PROTO_ARCHIVE_MEMBER_H
#define SACCADE_PROTO_ARCHIVE_MEMBER_H

#include "proto/core/slice.h"
#include "proto/core/status.h"

enum { MEMBER_NAME_BYTES = 4096 }; /* with its NUL; a longer name is cut */

enum member_step { MEMBER_NEEDS_INPUT, MEMBER_BEGINS, MEMBER_DATA, MEMBER_ENDS };

/* What it points to lasts until the reader's next call, and no longer than the input. */
struct member_event {
    enum member_step step;
    struct slice data; /* MEMBER_DATA */

    /* MEMBER_BEGINS */
    const char *name;
    uint64_t claimed_bytes; /* 0 if unknown */
    bool is_field;          /* a part of a form that has a name and no file name */
    const char *refusal;    /* why its bytes are not a file's, and the remedy; or NULL */
    bool is_frame;          /* of MJPEG */
    double stamp_s;         /* a frame's, by the camera's clock; NaN if it has none */
};

/* What the first bytes of a body say about its format. More bytes never change a yes or a no. */
enum recognition { RECOGNISED_NO, RECOGNISED_YES, RECOGNISED_NOT_YET };

#endif
