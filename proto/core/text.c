#include "proto/core/text.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

/* Returns the end of the number. strtod alone would also take spaces, hexadecimal and "nan". */
static const char *read_decimal(const char *text, double *value) {
    char *end;
    *value = strtod(text, &end);
    return end > text && end == text + strspn(text, "0123456789+-.eE") ? end : NULL;
}

bool text_to_real(const char *text, double low, double high, double *value) {
    double parsed;
    const char *end = read_decimal(text, &parsed);
    if (!end || *end || parsed < low || parsed > high) return false;
    *value = parsed;
    return true;
}

/* Read as a real, because R prints 100000 as 1e+05. */
bool text_to_integer(const char *text, int64_t low, int64_t high, int64_t *value) {
    double parsed;
    if (!text_to_real(text, (double)low, (double)high, &parsed) || parsed != floor(parsed))
        return false;
    *value = (int64_t)parsed;
    return true;
}

bool text_to_bytes(const char *text, int64_t low, int64_t high, int64_t *value) {
    static const char units[] = "kKmMgGtT";
    double parsed;
    const char *unit = read_decimal(text, &parsed);
    if (!unit) return false;
    if (*unit == ' ') unit++;
    const char *found = *unit ? strchr(units, *unit) : NULL;
    if (found) {
        parsed *= (double)(INT64_C(1) << (10 * ((found - units) / 2 + 1)));
        unit += strcasecmp(unit + 1, "i") == 0 || strcasecmp(unit + 1, "iB") == 0 ? 2 : 1;
    }
    if (*unit && strcasecmp(unit, "B") != 0) return false;
    if (parsed < (double)low || parsed > (double)high) return false;
    *value = (int64_t)parsed;
    return true;
}

const char *text_from_bytes(uint64_t bytes, char text[24]) {
    static const char *const units[] = {"bytes", "KiB", "MiB", "GiB", "TiB"};
    double amount = (double)bytes;
    int unit = 0;
    for (; amount >= 1024 && unit < 4; unit++) amount /= 1024;
    snprintf(text, 24, "%.4g %s", amount, units[unit]);
    return text;
}

uint32_t text_next_character(const char **text) {
    static const uint32_t least[] = {0, 0x80, 0x800, 0x10000};
    const unsigned char *bytes = (const unsigned char *)(*text)++;
    if (bytes[0] < 0x80) return bytes[0];
    if (bytes[0] < 0xC0 || bytes[0] > 0xF4) return TEXT_REPLACEMENT;
    int following = bytes[0] < 0xE0 ? 1 : bytes[0] < 0xF0 ? 2 : 3;
    uint32_t character = bytes[0] & (0x3FU >> following);
    for (int i = 1; i <= following; i++) {
        if ((bytes[i] & 0xC0) != 0x80) return TEXT_REPLACEMENT;
        character = character << 6 | (bytes[i] & 0x3FU);
    }
    bool surrogate = character >= 0xD800 && character <= 0xDFFF;
    if (character < least[following] || character > 0x10FFFF || surrogate) return TEXT_REPLACEMENT;
    *text += following;
    return character;
}

size_t text_count_characters(const char *text) {
    size_t count = 0;
    for (; *text; count++) text_next_character(&text);
    return count;
}

size_t text_encode_character(uint32_t character, char bytes[4]) {
    static const uint8_t leads[] = {0, 0xC0, 0xE0, 0xF0};
    size_t following = (character >= 0x80) + (character >= 0x800) + (character >= 0x10000);
    for (size_t i = following; i > 0; i--, character >>= 6)
        bytes[i] = (char)(0x80 | (character & 0x3F));
    bytes[0] = (char)(leads[following] | character);
    return following + 1;
}
