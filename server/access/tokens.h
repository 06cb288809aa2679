/* The bearer tokens of a file. No message quotes one. Any thread. */
#ifndef SACCADE_SERVER_ACCESS_TOKENS_H
#define SACCADE_SERVER_ACCESS_TOKENS_H

#include "proto/core/status.h"

#include <stdbool.h>

enum { MAX_TOKENS = 1024, MAX_TOKEN_BYTES = 4096, SHORT_TOKEN_BYTES = 16 };

/* Zeroed, it holds none. */
struct tokens {
    struct token *items;
    int count;
};

/* Blocks, and logs warnings. A file with no token is no failure. Fails with ST_BAD_SETTING, or for
 * lack of memory, and then leaves the tokens zeroed. */
enum status tokens_read(const char *path, struct tokens *tokens, struct error *error);

/* Wipes and zeroes them. */
void tokens_free(struct tokens *tokens);

/* The time that it takes depends only on the count and on the length of the guess. */
bool tokens_include(const struct tokens *tokens, const char *guess);

#endif
