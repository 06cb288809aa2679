#include "proto/json/scan.h"

#include "proto/core/text.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#define MISTAKE(text, advice)                                                                      \
    { text, sizeof(text) - 1, advice }
#define NO_COMMENTS "JSON has no comments; remove this one"
#define STRAIGHT_QUOTES "use straight double quotes (\") in place of curly ones"
#define SAVE_AS_UTF8 "the text is not UTF-8; save it as UTF-8"

/* What people write in place of JSON, wherever it stands. */
static const struct mistake {
    const char *text;
    size_t length;
    const char *advice;
} mistakes[] = {
    MISTAKE("//", NO_COMMENTS),
    MISTAKE("/*", NO_COMMENTS),
    MISTAKE("#", NO_COMMENTS),
    MISTAKE("'", "use double quotes (\") in place of single ones"),
    MISTAKE("\u2018", STRAIGHT_QUOTES),
    MISTAKE("\u2019", STRAIGHT_QUOTES),
    MISTAKE("\u201c", STRAIGHT_QUOTES),
    MISTAKE("\u201d", STRAIGHT_QUOTES),
    MISTAKE("\u201e", STRAIGHT_QUOTES),
    MISTAKE("\u00a0", "this is a non-breaking space; use a plain one"),
    MISTAKE("\u200b", "this is an invisible zero-width space; remove it"),
    MISTAKE("\ufeff", "this is an invisible byte-order mark; remove it"),
    MISTAKE("\0", SAVE_AS_UTF8),
    MISTAKE("```", "this is a Markdown fence; remove it"),
    MISTAKE("True", "write true, in lower case"),
    MISTAKE("TRUE", "write true, in lower case"),
    MISTAKE("False", "write false, in lower case"),
    MISTAKE("FALSE", "write false, in lower case"),
    MISTAKE("None", "write null in place of None"),
    MISTAKE("NaN", "JSON has no NaN"),
    MISTAKE("Infinity", "JSON has no infinity"),
};

static bool fail_at(struct json_scanner *scanner, const char *where, const char *mistake) {
    if (!scanner->mistake) {
        scanner->mistake = mistake;
        scanner->token = where;
    }
    scanner->at = scanner->end;
    return false;
}

static bool comes_next(const struct json_scanner *scanner, const char *text, size_t length) {
    return (size_t)(scanner->end - scanner->at) >= length && memcmp(scanner->at, text, length) == 0;
}

/* Whatever comes next does not belong there. */
static bool fail(struct json_scanner *scanner, const char *expected) {
    if (scanner->at == scanner->end)
        expected =
            scanner->depth ? "the text ends before its brackets are closed" : "the text is empty";
    for (int i = 0; i < LENGTH(mistakes); i++)
        if (comes_next(scanner, mistakes[i].text, mistakes[i].length))
            expected = mistakes[i].advice;
    return fail_at(scanner, scanner->at, expected);
}

static bool take(struct json_scanner *scanner, const char *text) {
    if (!comes_next(scanner, text, strlen(text))) return false;
    scanner->at += strlen(text);
    return true;
}

/* NUL at the end. */
static unsigned char peek(const struct json_scanner *scanner) {
    return scanner->at < scanner->end ? (unsigned char)*scanner->at : 0;
}

static bool take_one_of(struct json_scanner *scanner, const char *set) {
    if (!peek(scanner) || !strchr(set, peek(scanner))) return false;
    scanner->at++;
    return true;
}

static void skip_space(struct json_scanner *scanner) {
    while (take_one_of(scanner, " \t\r\n")) continue;
}

static bool take_digits(struct json_scanner *scanner) {
    const char *first = scanner->at;
    while (isdigit(peek(scanner))) scanner->at++;
    return scanner->at > first;
}

static bool scan_number(struct json_scanner *scanner) {
    take(scanner, "-");
    bool valid = take(scanner, "0") || take_digits(scanner);
    if (valid && take(scanner, ".")) valid = take_digits(scanner);
    if (valid && take_one_of(scanner, "eE")) {
        take_one_of(scanner, "+-");
        valid = take_digits(scanner);
    }
    if (valid && !isalnum(peek(scanner)) && !take_one_of(scanner, "._:")) return true;
    return fail_at(scanner, scanner->token,
                   "write a number as 12, 0.5 or 1e-3, and anything else in double quotes");
}

/* The number in \uXXXX, or 0. */
static uint32_t take_code_unit(struct json_scanner *scanner) {
    char digits[5] = "";
    if (!take(scanner, "\\u")) return 0;
    for (int i = 0; i < 4; i++) {
        if (!isxdigit(peek(scanner))) return 0;
        digits[i] = *scanner->at++;
    }
    return (uint32_t)strtoul(digits, NULL, 16);
}

/* This and take_literal give the character, or 0 after a mistake. */
static uint32_t take_escape(struct json_scanner *scanner) {
    static const char letters[] = "\"\\/bfnrt";
    static const unsigned char meanings[] = "\"\\/\b\f\n\r\t";
    const char *start = scanner->at;
    if (!comes_next(scanner, "\\u", 2)) {
        scanner->at++;
        if (take_one_of(scanner, letters)) return meanings[strchr(letters, start[1]) - letters];
        return fail_at(scanner, start, "write a backslash as \\\\");
    }
    if (take(scanner, "\\u0000")) return fail_at(scanner, start, "a string may not hold a NUL");
    uint32_t unit = take_code_unit(scanner);
    if (unit && (unit < 0xD800 || unit > 0xDFFF)) return unit;
    uint32_t low = take_code_unit(scanner);
    if (unit >= 0xD800 && unit < 0xDC00 && low >= 0xDC00 && low <= 0xDFFF)
        return 0x10000 + ((unit - 0xD800) << 10) + (low - 0xDC00);
    return fail_at(scanner, start, "this \\u is not a usable character; write a backslash as \\\\");
}

static uint32_t take_literal(struct json_scanner *scanner) {
    unsigned char first = peek(scanner);
    if (scanner->at == scanner->end || first == '\n' || first == '\r')
        return fail_at(scanner, scanner->token, "this string has no closing quote on its line");
    if (first < ' ')
        return fail_at(scanner, scanner->at,
                       first == '\t' ? "write a tab in a string as \\t"
                                     : "a string may not hold this control character");
    char bytes[5] = "";
    size_t left = scanner->end - scanner->at;
    const char *after = memcpy(bytes, scanner->at, left < 4 ? left : 4);
    uint32_t character = text_next_character(&after);
    if (character == TEXT_REPLACEMENT && after == bytes + 1)
        return fail_at(scanner, scanner->at, SAVE_AS_UTF8);
    scanner->at += after - bytes;
    return character;
}

/* From after the opening quote. */
static bool scan_string(struct json_scanner *scanner, struct buffer *string) {
    if (string) string->size = 0;
    while (!take(scanner, "\"")) {
        uint32_t character = peek(scanner) == '\\' ? take_escape(scanner) : take_literal(scanner);
        if (!character) return false;
        char bytes[4];
        if (string) buffer_append(string, bytes, text_encode_character(character, bytes));
    }
    return true;
}

static bool enter(struct json_scanner *scanner) {
    scanner->just_entered = true;
    return ++scanner->depth <= JSON_MAX_DEPTH ||
           fail_at(scanner, scanner->token, "brackets are nested too deeply");
}

enum json_kind json_scan_value(struct json_scanner *scanner, struct buffer *string) {
    if (scanner->mistake) return JSON_MISTAKE;
    skip_space(scanner);
    scanner->token = scanner->at;
    if (take(scanner, "{")) return enter(scanner) ? JSON_OBJECT : JSON_MISTAKE;
    if (take(scanner, "[")) return enter(scanner) ? JSON_ARRAY : JSON_MISTAKE;
    if (take(scanner, "\"")) return scan_string(scanner, string) ? JSON_STRING : JSON_MISTAKE;
    if (take(scanner, "true")) return JSON_TRUE;
    if (take(scanner, "false")) return JSON_FALSE;
    if (take(scanner, "null")) return JSON_NULL;
    if (peek(scanner) && strchr("0123456789-+.", peek(scanner)))
        return scan_number(scanner) ? JSON_NUMBER : JSON_MISTAKE;
    fail(scanner, isalpha(peek(scanner)) && scanner->depth ? "put text in double quotes"
                                                           : "a value should begin here");
    return JSON_MISTAKE;
}

static bool another_follows(struct json_scanner *scanner, const char *close, const char *expected) {
    if (scanner->mistake) return false;
    bool first = scanner->just_entered;
    scanner->just_entered = false;
    skip_space(scanner);
    if (take(scanner, close)) {
        scanner->depth--;
        return false;
    }
    if (first) return true;
    const char *comma = scanner->at;
    if (!take(scanner, ",")) return fail(scanner, expected);
    skip_space(scanner);
    return !comes_next(scanner, close, 1) ||
           fail_at(scanner, comma, "JSON allows no comma before a closing bracket; remove it");
}

bool json_scan_item(struct json_scanner *scanner) {
    return another_follows(scanner, "]", "a comma or a ] is missing before this");
}

bool json_scan_key(struct json_scanner *scanner, struct buffer *key) {
    if (!another_follows(scanner, "}", "a comma or a } is missing before this")) return false;
    scanner->token = scanner->at;
    if (!take(scanner, "\"")) return fail(scanner, "a key in double quotes should begin here");
    if (!scan_string(scanner, key)) return false;
    skip_space(scanner);
    return take(scanner, ":") || fail(scanner, "a colon should follow the key");
}

/* Recurses at most JSON_MAX_DEPTH deep. */
void json_skip_value(struct json_scanner *scanner) {
    enum json_kind kind = json_scan_value(scanner, NULL);
    while (kind == JSON_OBJECT && json_scan_key(scanner, NULL)) json_skip_value(scanner);
    while (kind == JSON_ARRAY && json_scan_item(scanner)) json_skip_value(scanner);
}

bool json_scan_count(struct json_scanner *scanner, int64_t *count) {
    *count = 0;
    if (json_scan_value(scanner, NULL) != JSON_NUMBER) return false;
    for (const char *digit = scanner->token; digit < scanner->at; digit++)
        if (!isdigit((unsigned char)*digit) || __builtin_mul_overflow(*count, 10, count) ||
            __builtin_add_overflow(*count, *digit - '0', count))
            return false;
    return true;
}

bool json_scan_end(struct json_scanner *scanner) {
    skip_space(scanner);
    if (scanner->at < scanner->end) fail(scanner, "nothing may follow the last closing bracket");
    return !scanner->mistake;
}
