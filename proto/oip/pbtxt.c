#include "proto/oip/pbtxt.h"

#include "proto/core/buffer.h"
#include "proto/core/text.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum { END = -1 };

/* What is known of a field before its value. */
struct field_header {
    enum pbtxt_kind kind;
    int line;
    const char *key;
    bool is_listed;
};

struct reader {
    const char *at, *end;
    int line, depth;
    struct buffer token;
    enum status failure;
    struct error *error;
};

#define REFUSE(reader, format, ...)                                                                \
    FAIL((reader)->error, (reader)->failure, "line %d: " format, (reader)->line, __VA_ARGS__)

static int peek(const struct reader *reader) {
    return reader->at < reader->end ? (unsigned char)*reader->at : END;
}

static bool is_among(int character, const char *set) {
    return character > 0 && strchr(set, character);
}

/* The next character that is neither space nor comment. */
static int look(struct reader *reader) {
    for (bool in_comment = false;; reader->at++) {
        int character = peek(reader);
        in_comment = character == '#' || (in_comment && character != '\n');
        if (character == END || !(in_comment || is_among(character, " \t\r\n\v\f")))
            return character;
        reader->line += character == '\n';
    }
}

static bool take(struct reader *reader, int character) {
    if (look(reader) != character) return false;
    reader->at++;
    return true;
}

static enum status refuse_next(struct reader *reader, const char *wanted) {
    int found = look(reader);
    if (found == END) return REFUSE(reader, "the text ends where %s should be", wanted);
    if (found == '/') return REFUSE(reader, "%s should come next; a comment begins with #", wanted);
    if (found > ' ' && found <= '~')
        return REFUSE(reader, "%s should come next, not '%c'", wanted, found);
    return REFUSE(reader, "%s should come next, not the byte 0x%02X; %s", wanted, found,
                  "save it as UTF-8, with plain spaces and quotes");
}

static bool is_in_name(int character) {
    int letter = character | ' ';
    return (letter >= 'a' && letter <= 'z') || is_among(character, "_0123456789");
}

static void keep(struct reader *reader) {
    buffer_append(&reader->token, reader->at++, 1);
}

static enum status read_word(struct reader *reader) {
    if (look(reader) == '-') keep(reader);
    if (!is_in_name(look(reader)) && peek(reader) != '.') return refuse_next(reader, "a value");
    bool is_number = is_among(peek(reader), ".0123456789");
    while (is_in_name(peek(reader)) || (is_number && peek(reader) == '.') ||
           (is_number && is_among(peek(reader), "+-") && is_among(reader->at[-1], "eE")))
        keep(reader);
    return ST_OK;
}

/* Returns how many it took. */
static int read_digits(struct reader *reader, uint32_t base, int most, uint32_t *value) {
    static const char digits[] = "0123456789abcdef";
    int count = 0;
    for (*value = 0; count < most && is_in_name(peek(reader)); count++, reader->at++) {
        const char *digit = memchr(digits, peek(reader) | ' ', base);
        if (!digit) break;
        *value = *value * base + (uint32_t)(digit - digits);
    }
    return count;
}

static bool read_unicode(struct reader *reader, int digits, uint32_t *character) {
    if (read_digits(reader, 16, digits, character) != digits) return false;
    if (*character >> 10 != 0xD800 >> 10)
        return *character <= 0x10FFFF && *character >> 10 != 0xDC00 >> 10;
    if (reader->end - reader->at < 2 || memcmp(reader->at, "\\u", 2) != 0) return false;
    reader->at += 2;
    uint32_t low;
    if (read_digits(reader, 16, 4, &low) != 4 || low >> 10 != 0xDC00 >> 10) return false;
    *character = 0x10000 + ((*character & 0x3FF) << 10 | (low & 0x3FF));
    return true;
}

/* After the backslash. A NUL is refused, since it would cut the text short. */
static bool read_escape(struct reader *reader) {
    static const char letters[] = "abfnrtv?\\'\"";
    static const char meanings[] = "\a\b\f\n\r\t\v?\\'\"";
    int letter = peek(reader);
    uint32_t value = 0;
    if (letter == END) return false;
    if (!is_among(letter, "01234567")) reader->at++;
    if (is_among(letter, "uU")) {
        char bytes[4];
        if (!read_unicode(reader, letter == 'u' ? 4 : 8, &value)) return false;
        buffer_append(&reader->token, bytes, text_encode_character(value, bytes));
        return value != 0;
    }
    if (is_among(letter, letters)) value = (uint8_t)meanings[strchr(letters, letter) - letters];
    if (is_among(letter, "xX")) read_digits(reader, 16, 2, &value);
    if (is_among(letter, "01234567")) read_digits(reader, 8, 3, &value);
    buffer_append(&reader->token, &(uint8_t){value}, 1);
    return value > 0 && value <= UINT8_MAX;
}

/* Strings that follow one another are one. */
static enum status read_strings(struct reader *reader) {
    while (is_among(look(reader), "\"'")) {
        char quote = *reader->at++;
        while (peek(reader) != quote) {
            if (peek(reader) <= 0 || peek(reader) == '\n')
                return REFUSE(reader, "a string lacks its closing %c", quote);
            if (peek(reader) != '\\') {
                keep(reader);
                continue;
            }
            reader->at++;
            if (!read_escape(reader))
                return REFUSE(reader, "a string has a bad escape; write a backslash as %s", "\\\\");
        }
        reader->at++;
    }
    return ST_OK;
}

/* Makes a field of the token, at *tail, and moves that on. NULL for lack of memory. */
static struct pbtxt *add_field(struct reader *reader, struct field_header header,
                               struct pbtxt ***tail) {
    size_t text_bytes = strlen(buffer_text(&reader->token)) + 1;
    size_t key_bytes = strlen(header.key) + 1;
    struct pbtxt *field =
        reader->token.failed ? NULL : malloc(sizeof *field + text_bytes + key_bytes);
    if (!field) return NULL;
    *field = (struct pbtxt){header.kind, header.line, header.is_listed};
    memcpy(field->text, buffer_text(&reader->token), text_bytes);
    field->key = memcpy(field->text + text_bytes, header.key, key_bytes);
    reader->token.size = 0;
    **tail = field;
    *tail = &field->next;
    return field;
}

static enum status read_fields(struct reader *reader, struct pbtxt *message, int closing);

static enum status read_value(struct reader *reader, struct field_header header, bool has_colon,
                              struct pbtxt ***tail) {
    int first = look(reader);
    header.line = reader->line;
    header.kind = is_among(first, "{<")    ? PBTXT_MESSAGE
                  : is_among(first, "\"'") ? PBTXT_STRING
                                           : PBTXT_WORD;
    if (header.kind != PBTXT_MESSAGE && !has_colon)
        return REFUSE(reader, "%s needs a ':' before its value", header.key);
    if (header.kind == PBTXT_STRING) TRY(read_strings(reader));
    if (header.kind == PBTXT_WORD) TRY(read_word(reader));
    struct pbtxt *field = add_field(reader, header, tail);
    if (!field) return FAIL_MEMORY(reader->error);
    if (header.kind != PBTXT_MESSAGE) return ST_OK;
    reader->at++;
    if (++reader->depth > PBTXT_MAX_DEPTH)
        return REFUSE(reader, "messages are nested more than %d deep", PBTXT_MAX_DEPTH);
    TRY(read_fields(reader, field, first == '{' ? '}' : '>'));
    reader->at++;
    reader->depth--;
    return ST_OK;
}

static enum status read_field(struct reader *reader, struct pbtxt ***tail) {
    char key[PBTXT_MAX_KEY_BYTES + 1];
    size_t length = 0;
    if (!is_in_name(look(reader)) || is_among(peek(reader), "0123456789"))
        return refuse_next(reader, "a key");
    while (is_in_name(peek(reader))) {
        if (length == PBTXT_MAX_KEY_BYTES)
            return REFUSE(reader, "a key is longer than %d bytes", PBTXT_MAX_KEY_BYTES);
        key[length++] = *reader->at++;
    }
    key[length] = '\0';
    struct field_header header = {PBTXT_EMPTY_LIST, reader->line, .key = key};
    bool has_colon = take(reader, ':');
    header.is_listed = take(reader, '[');
    if (header.is_listed && take(reader, ']'))
        return add_field(reader, header, tail) ? ST_OK : FAIL_MEMORY(reader->error);
    do TRY(read_value(reader, header, has_colon, tail));
    while (header.is_listed && take(reader, ','));
    return !header.is_listed || take(reader, ']') ? ST_OK : refuse_next(reader, "',' or ']'");
}

/* Stops at the closing character. */
static enum status read_fields(struct reader *reader, struct pbtxt *message, int closing) {
    struct pbtxt **tail = &message->fields;
    while (look(reader) != closing) {
        if (closing != END && (peek(reader) == END || is_among(peek(reader), "]}>")))
            return REFUSE(reader, "%s, from line %d, lacks its closing '%c'", message->key,
                          message->line, closing);
        TRY(read_field(reader, &tail));
        if (!take(reader, ',')) take(reader, ';');
    }
    return ST_OK;
}

enum status pbtxt_read(const char *text, size_t size, enum status failure, struct pbtxt **root,
                       struct error *error) {
    struct reader reader = {text, text + size, 1, .failure = failure, .error = error};
    *root = NULL;
    if (size > PBTXT_MAX_BYTES)
        return FAIL(error, failure, "it is larger than %d MiB", PBTXT_MAX_BYTES >> 20);
    if (size >= 3 && memcmp(text, "\xEF\xBB\xBF", 3) == 0) reader.at += 3;
    struct pbtxt *message = add_field(&reader, (struct field_header){PBTXT_MESSAGE, 1, ""}, &root);
    enum status status = message ? read_fields(&reader, message, END) : FAIL_MEMORY(error);
    buffer_free(&reader.token);
    return status;
}

void pbtxt_free(struct pbtxt *root) {
    for (struct pbtxt *field = root, *next; field; field = next) {
        next = field->next;
        pbtxt_free(field->fields);
        free(field);
    }
}

static const struct pbtxt *find_from(const struct pbtxt *field, const char *key) {
    while (field && (field->kind == PBTXT_EMPTY_LIST || strcmp(field->key, key) != 0))
        field = field->next;
    return field;
}

const struct pbtxt *pbtxt_find(const struct pbtxt *message, const char *key) {
    return message ? find_from(message->fields, key) : NULL;
}

const struct pbtxt *pbtxt_again(const struct pbtxt *field) {
    return find_from(field->next, field->key);
}

const char *pbtxt_text(const struct pbtxt *message, const char *key) {
    const struct pbtxt *field = pbtxt_find(message, key);
    return field ? field->text : "";
}

bool pbtxt_to_integer(const struct pbtxt *field, int64_t *value) {
    if (!field || field->kind != PBTXT_WORD) return false;
    char *end;
    errno = 0;
    *value = strtoll(field->text, &end, 0);
    return !*end && !errno;
}

bool pbtxt_to_bool(const struct pbtxt *field, bool *value) {
    static const char *const words[] = {"false", "true", "False", "True", "f", "t", "0", "1"};
    for (int i = 0; field && field->kind == PBTXT_WORD && i < LENGTH(words); i++) {
        if (strcmp(field->text, words[i]) != 0) continue;
        *value = i % 2;
        return true;
    }
    return false;
}
