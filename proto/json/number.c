#include "proto/json/number.h"

#include <math.h>
#include <stdlib.h>

enum { EXACT_POWERS = 23, HUGE_EXPONENT = 100000 };

static const double powers_of_ten[EXACT_POWERS] = {1e0,  1e1,  1e2,  1e3,  1e4,  1e5,  1e6,  1e7,
                                                   1e8,  1e9,  1e10, 1e11, 1e12, 1e13, 1e14, 1e15,
                                                   1e16, 1e17, 1e18, 1e19, 1e20, 1e21, 1e22};

static bool is_digit(const char *at, const char *end) {
    return at < end && *at >= '0' && *at <= '9';
}

static const char *take_digits(const char *at, const char *end, bool is_fraction,
                               struct json_number *number) {
    for (; is_digit(at, end); at++) {
        uint64_t longer;
        number->is_full = number->is_full || __builtin_mul_overflow(number->digits, 10, &longer) ||
                          __builtin_add_overflow(longer, *at - '0', &longer);
        if (number->is_full)
            number->is_truncated |= *at != '0';
        else
            number->digits = longer;
        number->exponent += number->is_full - is_fraction;
    }
    return at;
}

/* From after the letter. NULL if there are no digits. */
static const char *take_exponent(const char *at, const char *end, struct json_number *number) {
    bool is_negative = at < end && *at == '-';
    at += at < end && (*at == '-' || *at == '+');
    if (!is_digit(at, end)) return NULL;
    int exponent = 0;
    for (; is_digit(at, end); at++)
        if (exponent < HUGE_EXPONENT) exponent = exponent * 10 + *at - '0';
    number->exponent += is_negative ? -exponent : exponent;
    return at;
}

bool json_number_take(const char **start, const char *end, struct json_number *number) {
    const char *at = *start;
    if (end - at > JSON_NUMBER_MAX_BYTES) end = at + JSON_NUMBER_MAX_BYTES + 1;
    *number = (struct json_number){.is_negative = at < end && *at == '-'};
    at += number->is_negative;
    if (!is_digit(at, end)) return false;
    at = *at == '0' ? at + 1 : take_digits(at, end, false, number);
    if (at < end && *at == '.') {
        if (!is_digit(++at, end)) return false;
        at = take_digits(at, end, true, number);
    }
    if (at < end && (*at == 'e' || *at == 'E')) at = take_exponent(at + 1, end, number);
    if (!at || at - *start > JSON_NUMBER_MAX_BYTES) return false;
    number->text = (struct slice){*start, (size_t)(at - *start)};
    *start = at;
    return true;
}

bool json_number_to_magnitude(const struct json_number *number, uint64_t *magnitude) {
    *magnitude = number->digits;
    for (int exponent = number->exponent; exponent < 0 && *magnitude; exponent++) {
        if (*magnitude % 10) return false;
        *magnitude /= 10;
    }
    for (int exponent = number->exponent; exponent > 0 && *magnitude; exponent--)
        if (__builtin_mul_overflow(*magnitude, 10, magnitude)) return false;
    return !number->is_truncated;
}

/* Whether an error in a double's last bits could change the float that it rounds to. */
static bool is_near_float_tie(double value) {
    enum { DROPPED_BITS = 29, DOUBT = 4 };
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    int64_t dropped = (int64_t)(bits & ((1U << DROPPED_BITS) - 1));
    return llabs(dropped - (1 << (DROPPED_BITS - 1))) <= DOUBT;
}

/* One operation on exact operands is rounded rightly. With more digits than a double holds, it is
 * off by two in the last place at most, which seldom matters to a float. */
static bool convert_quickly(const struct json_number *number, bool is_single, double *value) {
    if (abs(number->exponent) >= EXACT_POWERS) return false;
    double digits = (double)number->digits;
    double power = powers_of_ten[abs(number->exponent)];
    *value = number->exponent < 0 ? digits / power : digits * power;
    if (number->is_negative) *value = -*value;
    return number->digits <= UINT64_C(1) << 53 || (is_single && !is_near_float_tie(*value));
}

bool json_number_to_real(const struct json_number *number, bool is_single, double *value) {
    static const double float_overflow = 0x1.ffffffp127;
    if (!convert_quickly(number, is_single, value)) {
        char text[JSON_NUMBER_MAX_BYTES + 1];
        *(char *)mempcpy(text, number->text.data, number->text.size) = '\0';
        *value = strtod(text, NULL);
    }
    return fabs(*value) < (is_single ? float_overflow : INFINITY);
}
