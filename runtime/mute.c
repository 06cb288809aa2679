#include "runtime/mute.h"

#include <stdio.h>

static FILE *real_stderr;
static bool (*muted)(void);

static ssize_t write_unless_muted(void *cookie, const char *text, size_t size) {
    (void)cookie;
    return (ssize_t)(muted() ? size : fwrite(text, 1, size, real_stderr));
}

void mute_stderr_while(bool (*is_muted)(void)) {
    FILE *filter = fopencookie(NULL, "w", (cookie_io_functions_t){.write = write_unless_muted});
    if (!filter) return;
    setvbuf(filter, NULL, _IONBF, 0); /* so that each write happens on the thread that prints */
    muted = is_muted;
    real_stderr = stderr;
    stderr = filter; /* glibc allows it. */
}
