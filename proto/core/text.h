/* Reading numbers and UTF-8 from text that a user wrote. Any thread. */
#ifndef SACCADE_PROTO_CORE_TEXT_H
#define SACCADE_PROTO_CORE_TEXT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { TEXT_REPLACEMENT = 0xFFFD };

/* These are false unless all of the text is one number in range. Bounds are below 2^53. */
bool text_to_integer(const char *text, int64_t low, int64_t high, int64_t *value);
bool text_to_real(const char *text, double low, double high, double *value);
/* A number with an optional unit: K, M, G or T (also KB, KiB...), each a power of 1024. */
bool text_to_bytes(const char *text, int64_t low, int64_t high, int64_t *value);

/* Such as "512 MiB". Returns text. */
const char *text_from_bytes(uint64_t bytes, char text[24]);

/* Steps *text over one character, which must not be the final NUL. A byte that is not valid UTF-8
 * reads as TEXT_REPLACEMENT. */
uint32_t text_next_character(const char **text);
size_t text_count_characters(const char *text);

/* Writes a character's UTF-8, and returns how many bytes that took. */
size_t text_encode_character(uint32_t character, char bytes[4]);

#endif
