#include "runtime/cuda/code.h"

#include <string.h>

const struct cuda_code *cuda_code_find(const struct cuda_code *list, const char *file,
                                       int capability) {
    const struct cuda_code *best = NULL;
    for (const struct cuda_code *code = list; code->file; code++) {
        if (strcmp(code->file, file) != 0 || code->capability > capability) continue;
        if (!code->is_ptx && code->capability / 10 != capability / 10) continue;
        if (!best || best->is_ptx || (!code->is_ptx && code->capability > best->capability))
            best = code;
    }
    return best;
}
