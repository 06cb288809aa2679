#include "runtime/log/format.h"

#include "proto/core/printable.h"
#include "proto/json/write.h"

#include <string.h>

static const char *const level_names[] = {
    [LEVEL_INFO] = "info", [LEVEL_WARNING] = "warning", [LEVEL_ERROR] = "error"};

/* RFC 3339. */
static void write_time(struct buffer *out, struct timespec time) {
    char seconds[32];
    struct tm utc;
    strftime(seconds, sizeof seconds, "%Y-%m-%dT%H:%M:%S", gmtime_r(&time.tv_sec, &utc));
    buffer_printf(out, "%s.%03ldZ", seconds, time.tv_nsec / 1000000);
}

static void write_printable(struct buffer *out, const char *text, bool quoted) {
    char shown[PRINTABLE_BYTES];
    if (quoted) buffer_append_text(out, "\"");
    while (*text) {
        if (quoted && (*text == '"' || *text == '\\')) buffer_append_text(out, "\\");
        buffer_append_text(out, printable_next(&text, shown));
    }
    if (quoted) buffer_append_text(out, "\"");
}

static bool is_given(const struct log_field *field) {
    return field->value && *field->value;
}

void log_format_text(struct buffer *out, const struct log_entry *entry, struct timespec time) {
    if (entry->field_count && time.tv_sec) {
        write_time(out, time);
        buffer_append_text(out, " ");
    }
    write_printable(out, entry->message, false);
    for (int i = 0; i < entry->field_count; i++) {
        const struct log_field *field = &entry->fields[i];
        if (!is_given(field)) continue;
        buffer_printf(out, " %s=", field->name);
        /* So that no value can pass for another field. */
        write_printable(out, field->value, strpbrk(field->value, " \"\\=") != NULL);
    }
    buffer_append_text(out, "\n");
}

void log_format_json(struct buffer *out, const struct log_entry *entry, struct timespec time) {
    buffer_append_text(out, "{\"time\":\"");
    write_time(out, time);
    buffer_printf(out, "\",\"level\":\"%s\",\"message\":", level_names[entry->level]);
    json_write_string(out, entry->message);
    for (int i = 0; i < entry->field_count; i++) {
        const struct log_field *field = &entry->fields[i];
        if (!is_given(field)) continue;
        buffer_printf(out, ",\"%s\":", field->name);
        if (field->is_number)
            buffer_append_text(out, field->value);
        else
            json_write_string(out, field->value);
    }
    buffer_append_text(out, "}\n");
}
