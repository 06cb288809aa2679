#include "runtime/graph/onnx/names.h"

#include <stdint.h>
#include <string.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

/* A trie on the name's hash, two bits to a level, which never has to grow or be balanced. */
struct name {
    struct name *children[4];
    const char *text;
    void *meaning;
};

static struct name **place_of(struct name *const *place, const char *text) {
    /* Its address, which a file cannot know, keeps a file from making all of its names collide. */
    uint64_t hash = XXH64(text, strlen(text), (uintptr_t)place);
    for (; *place && strcmp((*place)->text, text) != 0; hash >>= 2)
        place = &(*place)->children[hash & 3];
    return (struct name **)place;
}

void names_set(struct names *names, const char *name, void *meaning) {
    struct name **place = place_of(&names->root, name);
    if (!*place) *place = ARENA_NEW(names->arena, struct name, 1);
    (*place)->text = name;
    (*place)->meaning = meaning;
}

void *names_find(const struct names *names, const char *name) {
    for (; names; names = names->outer) {
        const struct name *found = *place_of(&names->root, name);
        if (found) return found->meaning;
    }
    return NULL;
}

void *names_get(const struct names *names, const char *name) {
    void *meaning = names_find(names, name);
    if (!meaning)
        arena_refuse(names->arena, "it reads \"%.200s\", which nothing before that gives", name);
    return meaning;
}
