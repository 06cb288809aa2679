#include "model/repository/paths.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

const char *model_file_name(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

int model_stem_length(const char *path) {
    const char *dot = strrchr(model_file_name(path), '.');
    return (int)(dot && dot != model_file_name(path) ? (size_t)(dot - path) : strlen(path));
}

/* The inode shows a rename or a flipped link, and the ctime a copy that kept size and mtime. */
uint64_t file_stamp(const char *path, uint64_t seed) {
    struct stat about;
    if (stat(path, &about) != 0) return seed + errno;
    int64_t facts[] = {(int64_t)about.st_ino, (int64_t)about.st_dev, about.st_size,
                       about.st_mtim.tv_sec,  about.st_mtim.tv_nsec, about.st_ctim.tv_sec,
                       about.st_ctim.tv_nsec};
    /* A pipe's times change as it is read. */
    return XXH3_64bits_withSeed(facts, S_ISREG(about.st_mode) ? sizeof facts : sizeof *facts, seed);
}
