#include "proto/core/suggest.h"

#include <ctype.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

enum { MAX_NAME_BYTES = 128, FAR = 2 * MAX_NAME_BYTES };

static bool alike(char a, char b) {
    return tolower((unsigned char)a) == tolower((unsigned char)b) ||
           (strchr("_- ", a) && strchr("_- ", b));
}

static int least(int a, int b) {
    return a < b ? a : b;
}

/* How many letters must be added, dropped, changed, or swapped with a neighbour. */
static int count_edits(const char *a, int a_length, const char *b, int b_length) {
    int rows[3][MAX_NAME_BYTES + 1] = {0};
    for (int j = 0; j <= b_length; j++) rows[0][j] = j;
    for (int i = 1; i <= a_length; i++) {
        int *row = rows[i % 3];
        const int *above = rows[(i + 2) % 3];
        const int *two_above = rows[(i + 1) % 3];
        row[0] = i;
        for (int j = 1; j <= b_length; j++) {
            int changed = above[j - 1] + !alike(a[i - 1], b[j - 1]);
            row[j] = least(changed, 1 + least(above[j], row[j - 1]));
            if (i > 1 && j > 1 && alike(a[i - 1], b[j - 2]) && alike(a[i - 2], b[j - 1]))
                row[j] = least(row[j], two_above[j - 2] + 1);
        }
    }
    return rows[a_length % 3][b_length];
}

/* A name is close if a third of it is wrong at most, or if it was only cut short or carried on. */
static int distance(const char *given, int given_length, const char *name, int length) {
    if (given_length > MAX_NAME_BYTES || length > MAX_NAME_BYTES) return FAR;
    int edits = count_edits(given, given_length, name, length);
    int shorter = least(given_length, length);
    int longer = given_length + length - shorter;
    bool same_start = shorter >= 3 && count_edits(given, shorter, name, shorter) == 0;
    if (same_start) return least(edits, 3);
    return 3 * edits <= longer ? edits : FAR;
}

/* Without its separators, and cut at MAX_NAME_BYTES. */
static int copy_letters(const char *name, char letters[MAX_NAME_BYTES]) {
    int length = 0;
    for (int i = 0; i < MAX_NAME_BYTES && name[i]; i++)
        if (!strchr("_- ", name[i])) letters[length++] = name[i];
    return length;
}

bool suggest_is_misspelling(const char *given, const char *name) {
    enum {
        LONG_NAME = 7
    }; /* one edit turns a shorter one into another word, as top_k into top_p */
    char a[MAX_NAME_BYTES], b[MAX_NAME_BYTES];
    int a_length = copy_letters(given, a), b_length = copy_letters(name, b);
    return count_edits(a, a_length, b, b_length) <= (b_length >= LONG_NAME);
}

const char *suggest_name(const char *given, const char *known, char text[SUGGESTION_BYTES]) {
    int given_length = (int)strnlen(given, MAX_NAME_BYTES + 1);
    int nearest = FAR;
    *text = '\0';
    while (*known) {
        const char *comma = strstr(known, ", ");
        int length = (int)(comma ? (size_t)(comma - known) : strlen(known));
        int edits = distance(given, given_length, known, length);
        if (edits < nearest) {
            nearest = edits;
            snprintf(text, SUGGESTION_BYTES, " (did you mean \"%.*s\"?)", length, known);
        }
        known += comma ? length + 2 : length;
    }
    return text;
}
