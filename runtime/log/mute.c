#include "runtime/log/mute.h"

#include "runtime/log/log.h"

#include <stdio.h>

static bool (*muted)(void);

static ssize_t write_unless_muted(void *cookie, const char *text, size_t size) {
    (void)cookie;
    if (!muted()) log_foreign((struct slice){text, size});
    return (ssize_t)size;
}

void mute_stderr_while(bool (*is_muted)(void)) {
    FILE *filter = fopencookie(NULL, "w", (cookie_io_functions_t){.write = write_unless_muted});
    if (!filter) return;
    setvbuf(filter, NULL, _IONBF, 0); /* so that each write happens on the thread that prints */
    muted = is_muted;
    stderr = filter; /* glibc allows it. */
}
