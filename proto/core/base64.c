#include "proto/core/base64.h"

enum { SAMPLE_BYTES = 16 };

/* -1 if it is no digit. */
static int digit_value(char digit) {
    if (digit >= 'A' && digit <= 'Z') return digit - 'A';
    if (digit >= 'a' && digit <= 'z') return digit - 'a' + 26;
    if (digit >= '0' && digit <= '9') return digit - '0' + 52;
    if (digit == '+' || digit == '-') return 62;
    return digit == '/' || digit == '_' ? 63 : -1;
}

bool base64_recognise(struct slice text) {
    for (size_t i = 0; i < SAMPLE_BYTES; i++)
        if (i == text.size || digit_value(text.data[i]) < 0) return false;
    return true;
}

bool base64_decode(struct slice text, char *out, size_t *bytes) {
    uint32_t bits = 0;
    int bit_count = 0;
    bool is_padded = false, has_gap = false, begins_line = true;
    *bytes = 0;
    for (size_t i = 0; i < text.size; i++) {
        char digit = text.data[i];
        is_padded |= digit == '=';
        begins_line |= digit == '\r' || digit == '\n';
        has_gap |= digit == ' ' || digit == '\t';
        if (digit == '=' || isspace((unsigned char)digit)) continue;
        /* A space within a line is a + that some form's decoder took for one. */
        if (is_padded || digit_value(digit) < 0 || (has_gap && !begins_line)) return false;
        has_gap = begins_line = false;
        bits = bits << 6 | (uint32_t)digit_value(digit);
        bit_count += 6;
        if (bit_count < 8) continue;
        bit_count -= 8;
        out[(*bytes)++] = (char)(bits >> bit_count);
    }
    return bit_count != 6;
}
