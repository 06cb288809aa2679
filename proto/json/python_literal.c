#include "proto/json/python_literal.h"

#include <ctype.h>
#include <stdlib.h>

/* \UXXXXXXXX, which Python writes for what it cannot print, becomes a pair of surrogates. */
static void write_wide_escape(struct slice digits, struct buffer *json) {
    char text[9] = "";
    memcpy(text, digits.data, digits.size);
    unsigned long above = strtoul(text, NULL, 16) - 0x10000;
    buffer_printf(json, "\\u%04lx\\u%04lx", 0xD800 + (above >> 10), 0xDC00 + (above & 0x3FF));
}

static void write_escape(struct slice *rest, struct buffer *json) {
    if (!rest->size) return;
    char kind = *slice_take(rest, 1).data;
    if (kind == 'U')
        write_wide_escape(slice_take(rest, 8), json);
    else if (kind == 'x')
        buffer_append_text(json, "\\u00");
    else if (kind == '\'')
        buffer_append_text(json, "'");
    else
        buffer_printf(json, "\\%c", kind);
}

static void write_string(struct slice *rest, char quote, struct buffer *json) {
    buffer_append_text(json, "\"");
    while (rest->size) {
        char byte = *slice_take(rest, 1).data;
        if (byte == quote) {
            buffer_append_text(json, "\"");
            return;
        }
        if (byte == '\\')
            write_escape(rest, json);
        else if (byte == '"')
            buffer_append_text(json, "\\\"");
        else
            buffer_append(json, &byte, 1);
    }
}

static bool is_in_word(char byte) {
    return isalnum((unsigned char)byte) || byte == '.' || byte == '-' || byte == '+';
}

static void write_word(struct slice *rest, struct buffer *json) {
    static const char *const constants[][2] = {
        {"True", "true"}, {"False", "false"}, {"None", "null"}};
    size_t length = 0;
    while (length < rest->size && is_in_word(rest->data[length])) length++;
    struct slice word = slice_take(rest, length);
    for (int i = 0; i < LENGTH(constants); i++)
        if (length == strlen(constants[i][0]) && slice_starts_with(word, constants[i][0], length))
            word = (struct slice){constants[i][1], strlen(constants[i][1])};
    const char *quote = rest->size && *rest->data == ':' ? "\"" : "";
    buffer_append_text(json, quote);
    buffer_append(json, word.data, word.size);
    buffer_append_text(json, quote);
}

void python_literal_to_json(struct slice literal, struct buffer *json) {
    while (literal.size) {
        if (is_in_word(*literal.data)) {
            write_word(&literal, json);
            continue;
        }
        char byte = *slice_take(&literal, 1).data;
        bool ends_tuple = byte == ',' && literal.size && *literal.data == ')';
        if (byte == '\'' || byte == '"')
            write_string(&literal, byte, json);
        else if (!ends_tuple)
            buffer_append(json, byte == '(' ? "[" : byte == ')' ? "]" : &byte, 1);
    }
}
