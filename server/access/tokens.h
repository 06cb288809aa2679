/* Bearer tokens, and the file that holds them. No message quotes one. Any thread. */
#ifndef SACCADE_SERVER_ACCESS_TOKENS_H
#define SACCADE_SERVER_ACCESS_TOKENS_H

#include "proto/core/status.h"

#include <stdbool.h>
#include <stddef.h>

enum { MAX_TOKENS = 1024, MAX_TOKEN_BYTES = 4096, SHORT_TOKEN_BYTES = 16 };
enum { MADE_TOKEN_BYTES = 48 };

/* Zeroed, it holds none. */
struct tokens {
    struct token *items;
    int count;
};

enum bad_lines { BAD_LINES_FAIL, BAD_LINES_ARE_SKIPPED };

/* Blocks, and logs warnings. A file with no token is no failure. Fails with ST_BAD_SETTING, or for
 * lack of memory, and then leaves the tokens zeroed. */
enum status tokens_read(const char *path, enum bad_lines bad_lines, struct tokens *tokens,
                        struct error *error);

/* The same for a text such as a file holds. Warnings call it by that name. */
enum status tokens_parse(const char *name, const char *text, size_t size, enum bad_lines bad_lines,
                         struct tokens *tokens, struct error *error);

/* Writes a new token, from the system's random source. */
enum status token_make(char text[MADE_TOKEN_BYTES + 1], struct error *error);

/* Wipes and zeroes them. */
void tokens_free(struct tokens *tokens);

/* The time that it takes depends only on the count and on the length of the guess. */
bool tokens_include(const struct tokens *tokens, const char *guess);

#endif
