/* Memory that is freed all at once, for graphs and for reading their files. One thread at a time.
 *
 * Code in runtime/graph keeps all that it owns in an arena, and so can fail from any depth with no
 * clean-up of its own: the shim's failure handler throws, and a test's calls longjmp. */
#ifndef SACCADE_RUNTIME_GRAPH_ARENA_H
#define SACCADE_RUNTIME_GRAPH_ARENA_H

#include "proto/core/status.h"

#include <stddef.h>

typedef void failure_fn(const struct error *error); /* which must not return */

/* Zeroed but for its first two members, it is empty. */
struct arena {
    failure_fn *fail;
    size_t limit_bytes; /* beyond which it fails with ST_BAD_MODEL */
    size_t taken_bytes;
    struct cleanup *cleanups;
    char *free_start;
    size_t free_bytes;
};

/* Zeroed, and aligned as malloc's memory is. The product may overflow. Never NULL. */
void *arena_take(struct arena *arena, size_t count, size_t size);
#define ARENA_NEW(arena, type, count) ((type *)arena_take(arena, count, sizeof(type)))

void *arena_copy(struct arena *arena, const void *from, size_t count, size_t size);
/* With a NUL after it. */
char *arena_text(struct arena *arena, const char *text, size_t bytes);
char *arena_printf(struct arena *arena, const char *format, ...) PRINTF_LIKE(2);

/* Calls release(object) when the arena is freed, the latest first, or at once if this fails. */
void arena_defer(struct arena *arena, void (*release)(void *object), void *object);

/* Leaves it empty and usable. */
void arena_free(struct arena *arena);

__attribute__((noreturn)) void arena_fail(const struct arena *arena, const struct error *error);
__attribute__((noreturn)) void arena_fail_for_memory(const struct arena *arena);
/* Fails with ST_BAD_MODEL. The sentence calls the model "it". */
__attribute__((noreturn)) void arena_refuse(const struct arena *arena, const char *format, ...)
    PRINTF_LIKE(2);

#endif
