#include "runtime/graph/arena.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* AddressSanitizer sees an overrun only between blocks of malloc's own. */
#ifdef __SANITIZE_ADDRESS__
enum { CHUNK_BYTES = 0 };
#else
enum { CHUNK_BYTES = 32 << 10 };
#endif

struct cleanup {
    struct cleanup *next;
    void (*release)(void *object);
    void *object;
};

void arena_fail(const struct arena *arena, const struct error *error) {
    arena->fail(error);
    abort();
}

void arena_refuse(const struct arena *arena, const char *format, ...) {
    struct error error = {ST_BAD_MODEL};
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(error.message, sizeof error.message, format, arguments);
    va_end(arguments);
    arena_fail(arena, &error);
}

void arena_fail_for_memory(const struct arena *arena) {
    struct error error;
    (void)FAIL_MEMORY(&error);
    arena_fail(arena, &error);
}

void arena_defer(struct arena *arena, void (*release)(void *object), void *object) {
    struct cleanup *cleanup = malloc(sizeof *cleanup);
    if (!cleanup) {
        release(object);
        arena_fail_for_memory(arena);
    }
    *cleanup = (struct cleanup){arena->cleanups, release, object};
    arena->cleanups = cleanup;
}

static void *take_block(struct arena *arena, size_t bytes) {
    void *block = calloc(1, bytes);
    if (!block) arena_fail_for_memory(arena);
    arena_defer(arena, free, block);
    return block;
}

void *arena_take(struct arena *arena, size_t count, size_t size) {
    const size_t alignment = _Alignof(max_align_t);
    size_t bytes;
    if (__builtin_mul_overflow(count, size, &bytes) || arena->taken_bytes > arena->limit_bytes ||
        bytes > arena->limit_bytes - arena->taken_bytes)
        arena_refuse(arena, "reading it would take more than %zu MB", arena->limit_bytes >> 20);
    if (!bytes) bytes = 1;
    arena->taken_bytes += bytes;
    if (bytes > CHUNK_BYTES / 4) return take_block(arena, bytes);
    bytes = (bytes + alignment - 1) / alignment * alignment;
    if (bytes > arena->free_bytes) {
        arena->free_start = take_block(arena, CHUNK_BYTES);
        arena->free_bytes = CHUNK_BYTES;
    }
    arena->free_bytes -= bytes;
    arena->free_start += bytes;
    return arena->free_start - bytes;
}

void *arena_copy(struct arena *arena, const void *from, size_t count, size_t size) {
    void *copy = arena_take(arena, count, size);
    return count ? memcpy(copy, from, count * size) : copy;
}

char *arena_text(struct arena *arena, const char *text, size_t bytes) {
    char *copy = arena_take(arena, bytes + 1, 1);
    return bytes ? memcpy(copy, text, bytes) : copy;
}

char *arena_printf(struct arena *arena, const char *format, ...) {
    char *text;
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    if (length < 0) arena_fail_for_memory(arena);
    arena_defer(arena, free, text);
    arena->taken_bytes += length;
    return text;
}

void arena_free(struct arena *arena) {
    for (struct cleanup *cleanup = arena->cleanups, *next; cleanup; cleanup = next) {
        next = cleanup->next;
        cleanup->release(cleanup->object);
        free(cleanup);
    }
    *arena = (struct arena){arena->fail, arena->limit_bytes};
}
