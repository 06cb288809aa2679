#include "proto/image/heif_items.h"

#include "proto/image/decoder.h"

#include <stdlib.h>

#define FAIL_BOXES(error, cause) FAIL_DAMAGED(error, "HEIC or AVIF file", cause)

static int compare_ids(const void *a, const void *b) {
    uint64_t first = ((const struct heif_item *)a)->id;
    uint64_t second = ((const struct heif_item *)b)->id;
    return (first > second) - (first < second);
}

static struct heif_item *find_item(const struct heif_items *table, uint64_t id) {
    return bsearch(&(struct heif_item){id}, table->items, table->count, sizeof *table->items,
                   compare_ids);
}

struct heif_item *heif_next_item(const struct heif_items *table, struct cursor *ids) {
    return find_item(table, take(ids, table->id_bytes));
}

struct box heif_next_property(const struct heif_items *table, const struct heif_item *item,
                              struct cursor *rest) {
    uint64_t number = item->wide_associations ? take(rest, 2) & 0x7FFF : take(rest, 1) & 0x7F;
    return number >= 1 && number <= table->property_count ? table->properties[number - 1]
                                                          : (struct box){0};
}

/* Takes a box's version and flags, which say how wide its numbers are. */
static size_t take_width(struct cursor *body, uint64_t first_wide_version) {
    return take(body, 4) >> 24 >= first_wide_version ? 4 : 2;
}

static enum status read_entries(struct heif_items *table, struct cursor entries,
                                struct error *error) {
    for (struct box box; next_box(&entries, &box);) {
        if (!is_type(&box, "infe") || number_at(box.body, 0, 1) < 2) continue;
        struct heif_item item = {.is_part = number_at(box.body, 3, 1) & 1};
        item.id = take(&box.body, take_width(&box.body, 3));
        take(&box.body, 2);
        item.entry.type = take_bytes(&box.body, 4).at;
        item.entry.body = box.body;
        table->items[table->count++] = item;
    }
    qsort(table->items, table->count, sizeof *table->items, compare_ids);
    for (size_t i = 1; i < table->count; i++)
        if (table->items[i].id == table->items[i - 1].id)
            return FAIL_BOXES(error, "two items have one number");
    return ST_OK;
}

static bool names_alpha(struct cursor auxiliary_type) {
    static const char names[][48] = {"urn:mpeg:mpegB:cicp:systems:auxiliary:alpha",
                                     "urn:mpeg:hevc:2015:auxid:1", "urn:mpeg:avc:2015:auxid:1"};
    for (int i = 0; i < LENGTH(names); i++)
        if (auxiliary_type.size >= strlen(names[i]) &&
            memcmp(auxiliary_type.at, names[i], strlen(names[i])) == 0)
            return true;
    return false;
}

static void read_properties(const struct heif_items *table, struct heif_item *item) {
    for (struct cursor rest = item->associations; rest.size;) {
        struct box property = heif_next_property(table, item, &rest);
        if (is_type(&property, "auxC")) item->is_alpha |= names_alpha(skipping(property.body, 4));
        if (!is_type(&property, "ispe") || item->width) continue;
        item->width = number_at(property.body, 4, 4);
        item->height = number_at(property.body, 8, 4);
    }
}

/* A library might follow either of two entries for one item, so here and below a second is refused.
 */
static enum status read_associations(const struct heif_items *table, struct cursor ipma,
                                     struct error *error) {
    bool wide = number_at(ipma, 3, 1) & 1;
    size_t id_bytes = take_width(&ipma, 1);
    for (uint64_t entries = take(&ipma, 4); entries && ipma.size; entries--) {
        struct heif_item *item = find_item(table, take(&ipma, id_bytes));
        struct cursor associations = take_bytes(&ipma, take(&ipma, 1) << wide);
        if (!item || !associations.size) continue;
        if (item->associations.size) return FAIL_BOXES(error, "an item has two sets of properties");
        item->associations = associations;
        item->wide_associations = wide;
        read_properties(table, item);
    }
    return ST_OK;
}

static struct cursor next_extent(const struct heif_items *table, const struct heif_item *item,
                                 struct cursor *extents) {
    take(extents, table->index_bytes);
    struct cursor rest =
        skipping(skipping(item->store, item->base_offset), take(extents, table->offset_bytes));
    uint64_t length = take(extents, table->length_bytes);
    return length ? take_bytes(&rest, length) : rest;
}

static enum status read_locations(struct heif_items *table, struct cursor file, struct cursor meta,
                                  struct error *error) {
    struct cursor iloc = find_box(meta, "iloc");
    struct cursor idat = find_box(meta, "idat");
    uint64_t version = number_at(iloc, 0, 1);
    size_t id_bytes = take_width(&iloc, 2);
    uint64_t widths = take(&iloc, 2);
    table->offset_bytes = widths >> 12;
    table->length_bytes = widths >> 8 & 15;
    table->index_bytes = version ? widths & 15 : 0;
    size_t extent_bytes = table->index_bytes + table->offset_bytes + table->length_bytes;
    uint64_t entries = take(&iloc, id_bytes);
    if (entries > HEIF_MAX_ITEMS) return FAIL_BOXES(error, "it places more items than it has");
    for (; entries && iloc.size; entries--) {
        struct heif_item *item = find_item(table, take(&iloc, id_bytes));
        bool is_inline = version && (take(&iloc, 2) & 15) == 1;
        take(&iloc, 2);
        uint64_t base_offset = take(&iloc, widths >> 4 & 15);
        uint64_t count = take(&iloc, 2);
        struct cursor extents = take_bytes(&iloc, count * extent_bytes);
        if (count > HEIF_MAX_EXTENTS) return FAIL_BOXES(error, "an item is in too many pieces");
        if (!item) continue;
        if (item->extent_count) return FAIL_BOXES(error, "an item has two places");
        item->store = is_inline ? idat : file;
        item->extents = extents;
        item->base_offset = base_offset;
        item->extent_count = count;
        while (count--) item->bytes += next_extent(table, item, &extents).size;
    }
    return ST_OK;
}

static enum status read_reference(const struct heif_items *table, struct box reference,
                                  struct error *error) {
    struct heif_item *from = heif_next_item(table, &reference.body);
    struct cursor ids = take_bytes(&reference.body, take(&reference.body, 2) * table->id_bytes);
    if (!from) return ST_OK;
    bool derives = is_type(&reference, "dimg");
    bool is_auxiliary = is_type(&reference, "auxl");
    if (derives && from->sources.size) return FAIL_BOXES(error, "an image is derived twice");
    if (derives) from->sources = ids;
    from->is_part |= is_auxiliary || is_type(&reference, "thmb");
    /* A tone map's first source is the picture itself, and its second is the gain map. */
    if (derives && is_type(&from->entry, "tmap")) take(&ids, table->id_bytes);
    while (ids.size) {
        struct heif_item *to = heif_next_item(table, &ids);
        if (!to) continue;
        to->is_part |= derives;
        if (!is_auxiliary || !from->is_alpha) continue;
        if (to->alpha && to->alpha != from) return FAIL_BOXES(error, "an image has two alphas");
        to->alpha = from;
    }
    return ST_OK;
}

/* Alternatives are one picture in several forms. */
static void read_alternatives(const struct heif_items *table, struct cursor group) {
    struct heif_item *kept = NULL;
    for (struct cursor ids = skipping(group, 12); ids.size;) {
        struct heif_item *item = find_item(table, take(&ids, 4));
        if (!item || item->is_part || is_type(&item->entry, "tmap")) continue;
        if (kept) (item == table->primary ? kept : item)->is_part = true;
        if (!kept || item == table->primary) kept = item;
    }
}

enum status heif_items_read(const struct decode_request *request, struct heif_items *table,
                            struct error *error) {
    struct allocator *allocator = request->allocator;
    *table = (struct heif_items){.allocator = allocator};
    struct cursor file = {request->data, request->size};
    struct cursor meta = skipping(find_box(file, "meta"), 4);
    struct cursor entries = find_box(meta, "iinf");
    take(&entries, take_width(&entries, 1));
    struct cursor iprp = find_box(meta, "iprp");
    struct cursor properties = find_box(iprp, "ipco");
    size_t item_count = count_boxes(entries, NULL);
    size_t property_count = count_boxes(properties, NULL);
    if (item_count > HEIF_MAX_ITEMS || property_count > HEIF_MAX_ITEMS)
        return FAIL(error, ST_TOO_MANY_PIXELS,
                    "the HEIC or AVIF file has over %d items or properties; save it with larger "
                    "tiles",
                    HEIF_MAX_ITEMS);
    if (count_boxes(file, "meta") > 1) return FAIL_BOXES(error, "it has two meta boxes");
    table->items = allocator->allocate(allocator, (item_count + 1) * sizeof *table->items);
    table->properties =
        allocator->allocate(allocator, (property_count + 1) * sizeof *table->properties);
    if (!table->items || !table->properties) return FAIL_MEMORY(error);

    TRY(read_entries(table, entries, error));
    struct cursor pitm = find_box(meta, "pitm");
    if (pitm.size) table->primary = find_item(table, take(&pitm, take_width(&pitm, 1)));
    struct box box;
    while (next_box(&properties, &box)) table->properties[table->property_count++] = box;
    while (next_box(&iprp, &box))
        if (is_type(&box, "ipma")) TRY(read_associations(table, box.body, error));
    TRY(read_locations(table, file, meta, error));
    struct cursor references = find_box(meta, "iref");
    table->id_bytes = take_width(&references, 1);
    while (next_box(&references, &box)) TRY(read_reference(table, box, error));
    for (struct cursor groups = find_box(meta, "grpl"); next_box(&groups, &box);)
        if (is_type(&box, "altr")) read_alternatives(table, box.body);
    return ST_OK;
}

void heif_items_free(struct heif_items *table) {
    table->allocator->release(table->allocator, table->items);
    table->allocator->release(table->allocator, table->properties);
}

enum status heif_item_data(const struct heif_items *table, const struct heif_item *item,
                           struct cursor *data, void **joined, struct error *error) {
    struct cursor extents = item->extents;
    *data = (struct cursor){0};
    *joined = NULL;
    uint8_t *copy = NULL;
    if (item->extent_count > 1 && item->bytes) {
        *joined = copy = table->allocator->allocate(table->allocator, item->bytes);
        if (!copy) return FAIL_MEMORY(error);
        data->at = copy;
    }
    for (uint64_t i = 0; i < item->extent_count; i++) {
        struct cursor extent = next_extent(table, item, &extents);
        if (extent.overrun) return FAIL_CUT_SHORT(error, "HEIC or AVIF file");
        if (!copy)
            data->at = extent.at;
        else if (extent.size)
            memcpy(copy + data->size, extent.at, extent.size);
        data->size += extent.size;
    }
    return ST_OK;
}
