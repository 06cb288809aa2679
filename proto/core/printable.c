#include "proto/core/printable.h"

#include "proto/core/text.h"

#include <stdio.h>
#include <string.h>

const char *printable_next(const char **text, char shown[PRINTABLE_BYTES]) {
    const char *from = *text;
    uint32_t character = text_next_character(text);
    bool control = character < ' ' || (character >= 0x7F && character < 0xA0);
    if (!control && character != TEXT_REPLACEMENT)
        *(char *)mempcpy(shown, from, *text - from) = '\0';
    else
        for (char *to = shown; from < *text; to += 4)
            snprintf(to, 5, "\\x%02x", (unsigned char)*from++);
    return shown;
}
