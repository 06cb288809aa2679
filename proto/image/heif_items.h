/* The items of a HEIF file's meta box, as a table. It borrows the file. Any thread. */
#ifndef SACCADE_PROTO_IMAGE_HEIF_ITEMS_H
#define SACCADE_PROTO_IMAGE_HEIF_ITEMS_H

#include "proto/image/boxes.h"
#include "proto/image/decode.h"

enum { HEIF_MAX_ITEMS = 8192, HEIF_MAX_EXTENTS = 32 };

struct heif_item {
    uint64_t id;
    struct box entry; /* the item's type, and what follows that in its infe box */
    bool is_part;     /* hidden, or a tile, a thumbnail, a gain map or the like */
    uint64_t width, height;
    bool is_alpha;
    struct cursor associations; /* for heif_next_property */
    bool wide_associations;
    struct cursor sources; /* for heif_next_item: the images that it is derived from */
    const struct heif_item *alpha;
    struct cursor store, extents;
    uint64_t base_offset, extent_count, bytes;
};

struct heif_items {
    struct heif_item *items; /* in the order of their ids */
    size_t count;
    const struct heif_item *primary; /* NULL in a sequence that has none */
    struct box *properties;
    size_t property_count;
    size_t id_bytes, index_bytes, offset_bytes, length_bytes;
    struct allocator *allocator;
};

/* The caller frees the table whatever the outcome. */
enum status heif_items_read(const struct decode_request *request, struct heif_items *table,
                            struct error *error);
void heif_items_free(struct heif_items *table);

/* NULL if the id that it takes from the list is unknown. */
struct heif_item *heif_next_item(const struct heif_items *table, struct cursor *ids);

/* Takes one from `rest`, which begins as the item's associations. Its type is NULL if unknown. */
struct box heif_next_property(const struct heif_items *table, const struct heif_item *item,
                              struct cursor *rest);

/* The item's data. Where that is in several pieces, *joined is a copy for the caller to release. */
enum status heif_item_data(const struct heif_items *table, const struct heif_item *item,
                           struct cursor *data, void **joined, struct error *error);

#endif
