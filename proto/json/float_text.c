/* A double carries 29 bits more than a float, enough to scale one to a nine or ten digit integer
 * along with the interval of numbers that round to it. Digits are then dropped for as long as the
 * interval still holds an integer. */
#include "proto/json/float_text.h"

#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define DECADE(tens)                                                                               \
    1e##tens##0, 1e##tens##1, 1e##tens##2, 1e##tens##3, 1e##tens##4, 1e##tens##5, 1e##tens##6,     \
        1e##tens##7, 1e##tens##8, 1e##tens##9
static const double powers_of_ten[] = {DECADE(0), DECADE(1), DECADE(2),
                                       DECADE(3), DECADE(4), DECADE(5)};

/* Narrows the interval by more than the scaling's error, and enough for readers that round twice:
 * to a double, then to a float. */
#define SAFE_SHARE (1 - 1e-6)

struct decimal {
    uint32_t digits; /* at most nine */
    int exponent;    /* of the last digit */
};

static double power_of_two(int exponent) {
    uint64_t bits = (uint64_t)(exponent + 1023) << 52;
    double value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static struct decimal shortest(double magnitude) {
    uint64_t bits;
    memcpy(&bits, &magnitude, sizeof bits);
    int binary = (int)(bits >> 52) - 1023;
    int exponent =
        (binary * 78913 + (64 << 18)) / (1 << 18) - 64 - 8; /* floor(log10(2^binary)) - 8 */
    double scale = exponent <= 0 ? powers_of_ten[-exponent] : 1 / powers_of_ten[exponent];

    double scaled = magnitude * scale;
    double above = power_of_two((binary < -126 ? -126 : binary) - 24) * scale * SAFE_SHARE;
    double below = bits << 12 ? above : above / 2; /* Floats are denser below a power of two. */
    uint32_t too_low = (uint32_t)(scaled - below);
    uint32_t highest = (uint32_t)(scaled + above);
    for (; highest / 10 > too_low / 10; exponent++) {
        highest /= 10;
        too_low /= 10;
        scaled *= 0.1;
    }
    uint32_t nearest = (uint32_t)(scaled + 0.5); // NOLINT(bugprone-incorrect-roundings): positive
    if (nearest <= too_low) nearest = too_low + 1;
    return (struct decimal){nearest < highest ? nearest : highest, exponent};
}

/* Eight digits at once: halves, then pairs, then digits, each in its own lane of one integer. */
static void write_eight_digits(char *to, uint32_t value) {
    uint64_t fours = value / 10000 | (uint64_t)(value % 10000) << 32;
    uint64_t high_pairs = fours * 10486 >> 20 & 0x7F0000007FU;
    uint64_t pairs = high_pairs | (fours - 100 * high_pairs) << 16;
    uint64_t tens = pairs * 103 >> 10 & 0x000F000F000F000FU;
    uint64_t text = (tens | (pairs - 10 * tens) << 8) + 0x3030303030303030U;
    memcpy(to, &text, sizeof text);
}

/* Writes nine characters: the digits, then zeros. */
static void write_digits(char *to, uint32_t digits, int count) {
    uint32_t padded = digits * (uint32_t)powers_of_ten[9 - count];
    to[0] = (char)('0' + padded / 100000000);
    write_eight_digits(to + 1, padded % 100000000);
}

static int count_digits(uint32_t value) {
    return 1 + (value >= 10) + (value >= 100) + (value >= 1000) + (value >= 10000) +
           (value >= 100000) + (value >= 1000000) + (value >= 10000000) + (value >= 100000000);
}

static char *write_scientific(char *to, uint32_t digits, int count, int exponent) {
    write_digits(to + 1, digits, count);
    to[0] = to[1];
    to[1] = '.';
    to += count > 1 ? count + 1 : 1;
    *to++ = 'e';
    if (exponent < 0) *to++ = '-';
    if (abs(exponent) >= 10) *to++ = (char)('0' + abs(exponent) / 10);
    *to++ = (char)('0' + abs(exponent) % 10);
    return to;
}

char *float_to_text(char *to, float value) {
    if (!isfinite(value)) return mempcpy(to, "null", 4);
    *to = '-';
    to += signbit(value) != 0;
    if (value == 0) return mempcpy(to, "0.0", 3);

    struct decimal decimal = shortest(fabsf(value));
    int count = count_digits(decimal.digits);
    int whole = count + decimal.exponent; /* digits before the point */
    if (whole < -3 || whole > 8) return write_scientific(to, decimal.digits, count, whole - 1);
    if (whole <= 0) {
        to = (char *)mempcpy(to, "0.000", 5) - 3 - whole;
        write_digits(to, decimal.digits, count);
        return to + count;
    }
    write_digits(to, decimal.digits, count);
    memmove(to + whole + 1, to + whole, 8);
    to[whole] = '.';
    return to + 1 + (count > whole ? count : whole + 1);
}

char *double_to_text(char *to, double value) {
    if (!isfinite(value)) return mempcpy(to, "null", 4);
    int length = snprintf(to, FLOAT_TEXT_BYTES, "%.15g", value);
    if (strtod(to, NULL) != value) length = snprintf(to, FLOAT_TEXT_BYTES, "%.17g", value);
    return strpbrk(to, ".e") ? to + length : mempcpy(to + length, ".0", 2);
}
