#include "proto/core/field.h"

#include "proto/core/suggest.h"
#include "proto/core/text.h"
#include "proto/json/float_text.h"

#include <assert.h>
#include <cJSON.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

const struct field *field_find(const struct field *table, const char *name) {
    for (; table->name; table++)
        if (strcmp(table->name, name) == 0) return table;
    return NULL;
}

void fields_set_initial(const struct field *table, void *values) {
    struct error unused;
    for (; table->name; table++)
        if (table->initial) field_set_text(table, values, table->initial, &unused);
}

void fields_list_names(const struct field *table, struct buffer *out) {
    for (; table->name; table++) buffer_printf(out, "%s%s", out->size ? ", " : "", table->name);
}

static void write_value(const struct field *field, const void *value, struct buffer *out) {
    char text[FLOAT_TEXT_BYTES];
    bool is_real = field->kind == FIELD_REAL;
    if (field->kind == FIELD_BOOL)
        buffer_append_text(out, *(const bool *)value ? "true" : "false");
    else if (field->word && (is_real ? isnan(*(const double *)value)
                                     : *(const int64_t *)value == field->word_value))
        buffer_printf(out, "\"%s\"", field->word);
    else if (is_real)
        buffer_append(out, text, (size_t)(double_to_text(text, *(const double *)value) - text));
    else
        buffer_printf(out, "%" PRId64, *(const int64_t *)value);
}

void fields_describe(const struct field *table, const void *values, struct buffer *out) {
    static const char *const types[] = {[FIELD_INTEGER] = "integer",
                                        [FIELD_BYTES] = "integer",
                                        [FIELD_REAL] = "number",
                                        [FIELD_BOOL] = "boolean"};
    buffer_append_text(out, "[");
    for (const struct field *field = table; field->name; field++) {
        assert(field->kind <= FIELD_BOOL);
        buffer_printf(out, "%s{\"name\":\"%s\",\"type\":\"%s\"", field == table ? "" : ",",
                      field->name, types[field->kind]);
        if (field->kind != FIELD_BOOL)
            buffer_printf(out, ",\"minimum\":%.17g,\"maximum\":%.17g", field->low, field->high);
        if (field->word) buffer_printf(out, ",\"word\":\"%s\"", field->word);
        buffer_append_text(out, ",\"default\":");
        write_value(field, (const char *)values + field->offset, out);
        buffer_append_text(out, "}");
    }
    buffer_append_text(out, "]");
}

static int index_of(const char *const *words, const char *text) {
    for (int i = 0; words && words[i]; i++)
        if (strcmp(words[i], text) == 0) return i;
    return -1;
}

static bool read_bool(const char *text, bool *value) {
    static const char *const words[] = {"false", "true", "0", "1", "no", "yes", "off", "on"};
    for (int i = 0; i < LENGTH(words); i++) {
        if (strcasecmp(words[i], text) != 0) continue;
        *value = i % 2;
        return true;
    }
    return false;
}

static bool extend_list(struct text_list *list, const char *text) {
    do {
        text += strspn(text, " ");
        size_t length = strcspn(text, ",");
        if (!length || length >= TEXT_LIST_ITEM_BYTES || list->count == TEXT_LIST_ITEMS)
            return false;
        *(char *)mempcpy(list->items[list->count++], text, length) = '\0';
        text += length;
    } while (*text++);
    return true;
}

static bool read_value(const struct field *field, void *value, const char *text) {
    if (field->word && strcmp(field->word, text) == 0) {
        if (field->kind == FIELD_REAL)
            *(double *)value = NAN;
        else
            *(int64_t *)value = field->word_value;
        return true;
    }
    switch (field->kind) {
    case FIELD_INTEGER:
        return text_to_integer(text, (int64_t)field->low, (int64_t)field->high, value);
    case FIELD_BYTES: return text_to_bytes(text, (int64_t)field->low, (int64_t)field->high, value);
    case FIELD_REAL: return text_to_real(text, field->low, field->high, value);
    case FIELD_BOOL: return read_bool(text, value);
    case FIELD_LIST: return extend_list(value, text);
    case FIELD_CHOICE:
        *(int64_t *)value = index_of(field->choices, text);
        return *(int64_t *)value >= 0;
    case FIELD_TEXT:
        return *text &&
               (size_t)snprintf(value, (size_t)field->high, "%s", text) < (size_t)field->high;
    }
    return false;
}

static void list_words(const char *const *words, struct buffer *out) {
    for (; words && *words; words++) buffer_printf(out, "%s%s", out->size ? ", " : "", *words);
}

static const char *suggest_value(const struct field *field, const char *given,
                                 char text[SUGGESTION_BYTES]) {
    struct buffer words = {0};
    list_words(field->choices, &words);
    list_words((const char *[]){field->word, NULL}, &words);
    suggest_name(given, buffer_text(&words), text);
    buffer_free(&words);
    return text;
}

static enum status refuse(const struct field *field, const char *given, struct error *error) {
    struct buffer wanted = {0};
    char low[24];
    char high[24];
    switch (field->kind) {
    case FIELD_INTEGER:
        buffer_printf(&wanted, "a whole number from %.0f to %.0f", field->low, field->high);
        break;
    case FIELD_BYTES:
        buffer_printf(&wanted, "a size such as 64M, from %s to %s",
                      text_from_bytes((uint64_t)field->low, low),
                      text_from_bytes((uint64_t)field->high, high));
        break;
    case FIELD_REAL:
        buffer_printf(&wanted, "a number from %g to %g", field->low, field->high);
        break;
    case FIELD_BOOL: buffer_append_text(&wanted, "true or false"); break;
    case FIELD_TEXT: buffer_printf(&wanted, "text of 1 to %.0f bytes", field->high - 1); break;
    case FIELD_LIST:
        buffer_printf(&wanted, "at most %d values of 1 to %d bytes", TEXT_LIST_ITEMS,
                      TEXT_LIST_ITEM_BYTES - 1);
        break;
    case FIELD_CHOICE:
        for (const char *const *choice = field->choices; *choice; choice++)
            buffer_printf(&wanted, "%s%s", !wanted.size ? "" : choice[1] ? ", " : " or ", *choice);
        break;
    }
    if (field->word) buffer_printf(&wanted, ", or %s", field->word);
    char suggestion[SUGGESTION_BYTES];
    error_set(error, ST_BAD_PARAMETER, " must be %s, not '%.64s'%s", buffer_text(&wanted), given,
              suggest_value(field, given, suggestion));
    buffer_free(&wanted);
    return ST_BAD_PARAMETER;
}

enum status field_set_text(const struct field *field, void *values, const char *text,
                           struct error *error) {
    bool read = read_value(field, (char *)values + field->offset, text);
    return read ? ST_OK : refuse(field, text, error);
}

static enum status set_scalar(const struct field *field, void *values, const cJSON *json,
                              struct error *error) {
    if (cJSON_IsString(json)) return field_set_text(field, values, json->valuestring, error);
    bool typed = cJSON_IsBool(json) ? field->kind == FIELD_BOOL
                                    : cJSON_IsNumber(json) && field->kind <= FIELD_REAL;
    char *text = cJSON_PrintUnformatted(json);
    if (!text) return FAIL_MEMORY(error);
    enum status status =
        typed ? field_set_text(field, values, text, error) : refuse(field, text, error);
    cJSON_free(text);
    return status;
}

enum status field_set_json(const struct field *field, void *values, const cJSON *json,
                           struct error *error) {
    if (field->kind != FIELD_LIST || !cJSON_IsArray(json) || !json->child)
        return set_scalar(field, values, json, error);
    for (const cJSON *item = json->child; item; item = item->next)
        TRY(set_scalar(field, values, item, error));
    return ST_OK;
}

static enum status refuse_key(const struct field *table, const char *const *others, const char *key,
                              struct error *error) {
    struct buffer known = {0};
    fields_list_names(table, &known);
    list_words(others, &known);
    const char *names = buffer_text(&known);
    char suggestion[SUGGESTION_BYTES];
    error_set(error, ST_BAD_PARAMETER, "the key \"%.64s\" is unknown%s; the keys are %s", key,
              suggest_name(key, names, suggestion), names);
    buffer_free(&known);
    return ST_BAD_PARAMETER;
}

enum status fields_set_object(const struct field *table, void *values, const cJSON *object,
                              const char *const *others, struct error *error) {
    if (!cJSON_IsObject(object)) return FAIL(error, ST_BAD_PARAMETER, "it must be an object");
    for (const cJSON *member = object->child; member; member = member->next) {
        if (index_of(others, member->string) >= 0) continue;
        const struct field *field = field_find(table, member->string);
        if (!field) return refuse_key(table, others, member->string, error);
        enum status status = field_set_json(field, values, member, error);
        if (status == ST_OK) continue;
        error_prefix(error, "\"%s\"", field->name);
        return status;
    }
    for (const struct field *field = table; field->name; field++) {
        if (!field->required || cJSON_GetObjectItemCaseSensitive(object, field->name)) continue;
        refuse(field, "", error);
        *strrchr(error->message, ',') = '\0'; /* There is no value to quote. */
        error_prefix(error, "\"%s\" is missing; it", field->name);
        return ST_BAD_PARAMETER;
    }
    return ST_OK;
}
