#include "proto/http/header_parameter.h"

#include "proto/core/slice.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

static const char spaces[] = " \t";

struct value {
    struct slice text;
    bool has_pairs;
};

struct writer {
    char *at, *last;
};

static void put(struct writer *writer, int byte) {
    if (writer->at < writer->last) *writer->at++ = (char)byte;
    *writer->at = '\0';
}

/* Before anything else a backslash is itself, as in a Windows path. */
static bool is_quoted_pair(const char *at) {
    return at[0] == '\\' && (at[1] == '"' || at[1] == '\\');
}

/* Browsers and curl send a backslash as it is, and a quote as %22. Older clients send \" and \\,
 * which shows only when the first quote cannot be the value's end. */
static bool has_quoted_pairs(const char *text) {
    const char *quote = strchr(text, '"');
    if (!quote) return false;
    char next = quote[1 + strspn(quote + 1, spaces)];
    return next && next != ';';
}

/* Returns the value's end. */
static const char *scan_value(const char *at, struct value *value) {
    bool quoted = *at == '"';
    const char *start = at + quoted, *end = start;
    value->has_pairs = quoted && has_quoted_pairs(start);
    if (quoted) {
        while (*end && *end != '"') end += value->has_pairs && is_quoted_pair(end) ? 2 : 1;
    } else {
        end += strcspn(end, ";");
        while (end > start && strchr(spaces, end[-1])) end--;
    }
    value->text = (struct slice){start, (size_t)(end - start)};
    return end;
}

static bool find(const char *header, const char *key, struct value *value) {
    for (const char *at = header; (at = strchr(at, ';'));) {
        const char *name = at + 1 + strspn(at + 1, spaces);
        size_t length = strcspn(name, "=; \t");
        at = name + length + strspn(name + length, spaces);
        if (*at != '=') continue;
        at = scan_value(at + 1 + strspn(at + 1, spaces), value);
        if (length == strlen(key) && strncasecmp(name, key, length) == 0) return true;
    }
    return false;
}

/* The byte of a %XX at the front, or 0. */
static int escaped_byte(struct slice text) {
    if (text.size < 3 || text.data[0] != '%' || !isxdigit((unsigned char)text.data[1]) ||
        !isxdigit((unsigned char)text.data[2]))
        return 0;
    return (int)strtol((char[]){text.data[1], text.data[2], '\0'}, NULL, 16);
}

static void copy_plain(struct value value, bool is_name, struct writer writer) {
    while (value.text.size) {
        int escaped = is_name ? escaped_byte(value.text) : 0;
        if (escaped == '"' || escaped == '\r' || escaped == '\n') {
            put(&writer, escaped);
            slice_take(&value.text, 3);
            continue;
        }
        if (value.has_pairs && is_quoted_pair(value.text.data)) slice_take(&value.text, 1);
        put(&writer, *slice_take(&value.text, 1).data);
    }
}

/* CHARSET'LANGUAGE'TEXT */
static bool copy_extended(struct slice text, struct writer writer) {
    bool is_latin_1 = strncasecmp(text.data, "iso-8859-1'", 11) == 0;
    for (int i = 0; i < 2; i++) {
        const char *mark = memchr(text.data, '\'', text.size);
        if (!mark) return false;
        slice_take(&text, (size_t)(mark + 1 - text.data));
    }
    while (text.size) {
        int escaped = escaped_byte(text);
        int byte = escaped ? escaped : (unsigned char)*text.data;
        slice_take(&text, escaped ? 3 : 1);
        if (is_latin_1 && byte >= 0x80) {
            put(&writer, 0xC0 | byte >> 6);
            byte &= 0xBF;
        }
        put(&writer, byte);
    }
    return true;
}

bool header_parameter(const char *header, const char *key, char *value, size_t capacity) {
    struct value found;
    *value = '\0';
    if (!find(header, key, &found)) return false;
    copy_plain(found, false, (struct writer){value, value + capacity - 1});
    return true;
}

bool header_parameter_name(const char *header, const char *key, char *value, size_t capacity) {
    struct writer writer = {value, value + capacity - 1};
    struct value found;
    char extended_key[32];
    snprintf(extended_key, sizeof extended_key, "%s*", key);
    *value = '\0';
    if (find(header, extended_key, &found) && copy_extended(found.text, writer)) return true;
    if (!find(header, key, &found)) return false;
    copy_plain(found, true, writer);
    return true;
}
