/* The members of an exported program's zip archive, and the tensors that they hold. Nothing outside
 * the archive is ever opened. */
#ifndef SACCADE_RUNTIME_GRAPH_EXPORT_ARCHIVE_H
#define SACCADE_RUNTIME_GRAPH_EXPORT_ARCHIVE_H

#include "proto/core/slice.h"
#include "runtime/graph/export/tree.h"
#include "runtime/graph/program.h"

struct archive {
    struct arena *arena;
    struct archive_member *members;
    size_t count;
    uint64_t spare_bytes; /* for inflated members, and for weights that share their bytes */
    const struct tree *weights, *constants;
};

struct weight {
    struct view view;
    int64_t offset;       /* in its member, in elements */
    uint64_t member_hash; /* XXH3 */
};

void archive_open(struct archive *archive, struct arena *arena, const struct model_file *file);

/* The name is without the one folder that all members lie in. Its data is NULL if it is absent. */
struct slice archive_read(struct archive *archive, const char *name);
const struct tree *archive_read_json(struct archive *archive, const char *name);

/* For a member of "input_specs". False unless that is a parameter, a buffer or a constant tensor.
 */
bool archive_find_weight(struct archive *archive, const struct tree *spec, struct weight *weight);

/* From the schema's own numbering. */
enum scalar_type read_scalar_type(const struct tree *number);

#endif
