#include "runtime/graph/export/archive.h"

#include "proto/archive/zip.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

/* All that a file unpacks to may be this, and so many times its own size. */
enum { SPARE_BYTES = 1 << 30, MAX_GROWTH = 16 };

struct archive_member {
    const char *name;
    struct zip_member entry;
    struct slice contents; /* once it has been read */
    uint64_t hash;
};

static int compare_names(const void *first, const void *second) {
    return strcmp(((const struct archive_member *)first)->name,
                  ((const struct archive_member *)second)->name);
}

void archive_open(struct archive *archive, struct arena *arena, const struct model_file *file) {
    struct zip zip;
    struct error error;
    if (zip_open(file->bytes, file->size, &zip, &error) != ST_OK)
        arena_refuse(arena, "%s; copy or export it again", error.message);
    *archive = (struct archive){arena, ARENA_NEW(arena, struct archive_member, zip.members_left),
                                .spare_bytes = SPARE_BYTES + (uint64_t)MAX_GROWTH * file->size};
    for (struct zip_member entry; zip_next(&zip, &entry);) {
        const char *slash = strchr(arena_text(arena, entry.name, entry.name_bytes), '/');
        if (slash) archive->members[archive->count++] = (struct archive_member){slash + 1, entry};
    }
    qsort(archive->members, archive->count, sizeof *archive->members, compare_names);
    for (size_t i = 1; i < archive->count; i++)
        if (compare_names(&archive->members[i - 1], &archive->members[i]) == 0)
            refuse_damaged(arena, "it has two members named %.128s", archive->members[i].name);
}

static void spend(struct archive *archive, uint64_t bytes) {
    if (bytes > archive->spare_bytes)
        arena_refuse(archive->arena, "it unpacks to over %d times its size, and 1 GiB more",
                     MAX_GROWTH);
    archive->spare_bytes -= bytes;
}

static void free_buffer(void *buffer) {
    buffer_free(buffer);
}

static struct slice unpack(struct archive *archive, const struct archive_member *member) {
    const struct zip_member *entry = &member->entry;
    if (zip_is_stored_and_sound(entry))
        return (struct slice){(const char *)entry->packed, entry->size};
    spend(archive, entry->size);
    struct buffer *inflated = ARENA_NEW(archive->arena, struct buffer, 1);
    arena_defer(archive->arena, free_buffer, inflated);
    struct error error;
    enum status status = zip_extract(entry, entry->size, inflated, &error);
    if (status == ST_OUT_OF_MEMORY) arena_fail(archive->arena, &error);
    if (status != ST_OK)
        arena_refuse(archive->arena, "its %.128s cannot be read, as %s; copy or export it again",
                     member->name, error.message);
    return (struct slice){inflated->data, inflated->size};
}

static const struct archive_member *read_member(struct archive *archive, const char *name) {
    struct archive_member *member = bsearch(&(struct archive_member){name}, archive->members,
                                            archive->count, sizeof *member, compare_names);
    if (member && !member->contents.data) {
        member->contents = unpack(archive, member);
        member->hash = XXH3_64bits(member->contents.data, member->contents.size);
    }
    return member;
}

static const struct archive_member *require_member(struct archive *archive, const char *name) {
    const struct archive_member *member = read_member(archive, name);
    if (!member) refuse_damaged(archive->arena, "it has no member %.128s", name);
    return member;
}

struct slice archive_read(struct archive *archive, const char *name) {
    const struct archive_member *member = read_member(archive, name);
    return member ? member->contents : (struct slice){0};
}

const struct tree *archive_read_json(struct archive *archive, const char *name) {
    struct slice text = require_member(archive, name)->contents;
    return tree_parse(archive->arena, text.data, text.size);
}

enum scalar_type read_scalar_type(const struct tree *number) {
    int64_t type = tree_int(number);
    switch (type) {
    case 13: return SCALAR_BFLOAT16;
    case 28: return SCALAR_UINT16;
    case 34: return SCALAR_UINT32;
    case 35: return SCALAR_UINT64;
    default: break;
    }
    if (type >= 1 && type <= 12 && scalar_bytes(type - 1)) return type - 1;
    arena_refuse(number->arena,
                 "it has a tensor of a type that saccade lacks, such as float8 (number %" PRId64
                 "); export it in float32, float16 or bfloat16",
                 type);
}

static int64_t read_count(const struct tree *sym_int) {
    int64_t count = tree_int(tree_get(sym_int, "as_int"));
    if (count < 0) refuse_damaged(sym_int->arena, "a weight has negative %.64s", sym_int->key);
    return count;
}

static void lay_out(struct archive *archive, const char *name, const struct tree *meta,
                    struct slice bytes, struct weight *weight) {
    enum { STRIDED = 7 };
    const struct tree *sizes = tree_array(tree_get(meta, "sizes"));
    if (sizes->count > TENSOR_MAX_RANK || tree_int(tree_get(meta, "layout")) != STRIDED)
        arena_refuse(archive->arena, "its weight %.128s is sparse or has more than %d axes", name,
                     TENSOR_MAX_RANK);
    struct view *view = &weight->view;
    *view = (struct view){read_scalar_type(tree_get(meta, "dtype")), sizes->count,
                          .data = (void *)bytes.data};
    int64_t element_bytes = (int64_t)scalar_bytes(view->type);
    int64_t last = weight->offset = read_count(tree_get(meta, "storage_offset"));
    int64_t dense_bytes = element_bytes;
    bool is_empty = false;
    bool overflows = false;
    for (int i = 0; i < view->rank; i++) {
        int64_t length = view->shape[i] = read_count(sizes->items[i]);
        int64_t stride = view->strides[i] = read_count(tree_item(tree_get(meta, "strides"), i));
        int64_t reach = 0;
        is_empty |= length == 0;
        overflows |= length && (__builtin_mul_overflow(dense_bytes, length, &dense_bytes) ||
                                __builtin_mul_overflow(length - 1, stride, &reach) ||
                                __builtin_add_overflow(last, reach, &last));
    }
    if (!overflows && is_empty) return;
    if (!overflows && !bytes.size)
        arena_refuse(archive->arena,
                     "its weight %.128s has no values, as on the meta device; load the weights "
                     "before exporting",
                     name);
    if (overflows || last >= (int64_t)bytes.size / element_bytes)
        refuse_damaged(archive->arena, "the weight %.128s is larger than its data", name);
    spend(archive, dense_bytes);
    view->data = (char *)view->data + weight->offset * element_bytes;
}

static const struct tree *read_table(struct archive *archive, const char *kind) {
    const char *name = arena_printf(archive->arena, "data/%s/model_%s_config.json", kind, kind);
    return tree_get(archive_read_json(archive, name), "config");
}

bool archive_find_weight(struct archive *archive, const struct tree *spec, struct weight *weight) {
    if (!tree_is(spec, "parameter") && !tree_is(spec, "buffer") &&
        !tree_is(spec, "tensor_constant"))
        return false;
    struct arena *arena = archive->arena;
    if (!archive->weights) {
        archive->weights = read_table(archive, "weights");
        archive->constants = read_table(archive, "constants");
    }
    const char *name = tree_text(tree_get(spec, arena_printf(arena, "%s_name", spec->key)));
    /* A buffer that is not persistent is among the constants. */
    bool is_constant = tree_is(spec, "tensor_constant") || !tree_find(archive->weights, name);
    const struct tree *entry = tree_get(is_constant ? archive->constants : archive->weights, name);
    if (tree_bool(tree_get(entry, "use_pickle")))
        arena_refuse(arena,
                     "its weight %.128s is a pickled subclass of Tensor, as torchao's are; export "
                     "it with plain tensors",
                     name);
    const struct archive_member *member = require_member(
        archive, arena_printf(arena, "data/%s/%.128s", is_constant ? "constants" : "weights",
                              tree_text(tree_get(entry, "path_name"))));
    weight->member_hash = member->hash;
    lay_out(archive, name, tree_get(entry, "tensor_meta"), member->contents, weight);
    return true;
}
