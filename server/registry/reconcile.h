/* Brings the table's entries into line with what a scan found. Loop thread only. */
#ifndef SACCADE_SERVER_REGISTRY_RECONCILE_H
#define SACCADE_SERVER_REGISTRY_RECONCILE_H

#include "server/registry/table.h"

/* Zeroed is everything, whether or not it seems to have changed: a network file system may give
 * stale times until a file is opened. */
struct scope {
    const char *name, *version;
    /* Those of the poll before. Only changes that both polls saw count, as they have settled. */
    const struct buffer *earlier_stamps;
};

/* Fails only for lack of memory. */
enum status reconcile(struct model_table *table, const struct catalog *catalog,
                      const struct scope *scope, struct error *error);

#endif
