#include "runtime/log.h"

#include "proto/text.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

enum { LINE_BYTES = 2048 };

void log_line(const char *format, ...) {
    char text[LINE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);

    char line[4 * LINE_BYTES + 1];
    char *to = line;
    for (const char *next = text; *next;) {
        const char *from = next;
        uint32_t character = text_next_character(&next);
        bool control = character < ' ' || (character >= 0x7F && character < 0xA0);
        if (!control && character != TEXT_REPLACEMENT)
            to = mempcpy(to, from, next - from);
        else
            while (from < next) to += snprintf(to, 5, "\\x%02x", (unsigned char)*from++);
    }
    *to++ = '\n';
    fwrite(line, 1, to - line, stderr);
}
