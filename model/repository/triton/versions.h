/* Which files of a folder with a config.pbtxt are to be served. Any thread; these block. */
#ifndef SACCADE_MODEL_REPOSITORY_TRITON_VERSIONS_H
#define SACCADE_MODEL_REPOSITORY_TRITON_VERSIONS_H

#include "model/repository/triton/folder.h"

enum version_fate {
    VERSION_SERVED,
    VERSION_PASSED_OVER, /* by version_policy */
    VERSION_EMPTY        /* its file is missing, so it does not count */
};

typedef enum status version_fn(void *context, const char *file, enum version_fate fate);

/* Calls for each version's folder, lowest first, and stops at a failure. Where the config is
 * faulty, or no version has its file, they are served, so that their loads say why they cannot be.
 */
enum status triton_list_versions(const char *folder, version_fn *visit, void *context);

/* The file that is meant in a version's folder. False if no config.pbtxt covers that. */
bool triton_find_file(const char *version_folder, char file[PATH_MAX]);

#endif
