/* For --builtin-if-empty. Any thread; it blocks. */
#ifndef SACCADE_SERVER_REGISTRY_BUILTIN_FALLBACK_H
#define SACCADE_SERVER_REGISTRY_BUILTIN_FALLBACK_H

#include "model/repository/catalog.h"
#include "server/cli/settings.h"

/* True if each path is missing, or is a folder with no model; one that cannot be read is neither.
 * The catalog then has the built-in model, and remarks that say why. Otherwise it is empty. */
bool builtin_fallback_scan(const struct settings *settings, struct catalog *catalog);

#endif
