/* What a JPEG's metadata says of the JPEGs that belong to it and follow its end: an MPO's other
 * views, a preview, a gain map or a depth map. Any thread. */
#ifndef SACCADE_PROTO_IMAGE_JPEG_ATTACHMENTS_H
#define SACCADE_PROTO_IMAGE_JPEG_ATTACHMENTS_H

#include "proto/image/jpeg_outline.h"

/* Zeroed is a file that says nothing. */
struct jpeg_attachments {
    bool has_exif; /* as a photograph has, and a preview seldom */
    bool has_some;
    bool is_one; /* of another file */
    int views;   /* of a stereo or multi-angle MPO, with the first */
    uint32_t sizes[32];
    int size_count;
    int listed_count, claimed_count; /* in a Multi-Picture index, and found so far */
};

/* For each of the file's segments. */
void jpeg_attachments_read(struct jpeg_attachments *attachments, struct jpeg_segment segment);

/* Whether a later JPEG of that many bytes is one of the owner's. Editors keep the metadata and drop
 * the attachments, so the owner's word alone is not enough. */
bool jpeg_attachments_claim(struct jpeg_attachments *owner, const struct jpeg_attachments *later,
                            uint64_t bytes);

#endif
