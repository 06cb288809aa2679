#include "server/access/tokens.h"

#include "proto/core/slice.h"
#include "runtime/log/log.h"
#include "runtime/os/file.h"

#include <ctype.h>
#include <stdlib.h>
#include <sys/stat.h>

enum { MAX_FILE_BYTES = 8 << 20, WORD_BYTES = sizeof(uint64_t) };

/* All are padded with zeros to one size, so that a comparison need not know their lengths. The last
 * word is room for the NUL. */
struct token {
    uint64_t words[MAX_TOKEN_BYTES / WORD_BYTES + 1];
};

static struct slice take_line(struct slice *text) {
    const char *end = memchr(text->data, '\n', text->size);
    return slice_take(text, end ? (size_t)(end - text->data) + 1 : text->size);
}

static void skip_spaces(struct slice *line) {
    while (line->size && isspace((unsigned char)*line->data)) slice_take(line, 1);
}

static bool only_comment_is_left(struct slice line) {
    return !line.size || *line.data == '#';
}

/* The token is empty if the line has none. */
static enum status read_line(struct slice line, struct slice *token, struct error *error) {
    skip_spaces(&line);
    size_t length = 0;
    if (!only_comment_is_left(line))
        while (length < line.size && line.data[length] > ' ' && line.data[length] <= '~') length++;
    *token = slice_take(&line, length);
    skip_spaces(&line);
    if (!only_comment_is_left(line))
        return FAIL(error, ST_BAD_SETTING,
                    "is not one word of printable ASCII; write each token alone on its line, "
                    "without \"Bearer\", and save the file as UTF-8");
    if (length > MAX_TOKEN_BYTES)
        return FAIL(error, ST_BAD_SETTING, "has a token of over %d bytes; use a shorter one",
                    MAX_TOKEN_BYTES);
    return ST_OK;
}

/* Counts the tokens, and copies them if there is an array. */
static enum status read_lines(struct slice text, struct tokens *tokens, int *short_line,
                              struct error *error) {
    tokens->count = *short_line = 0;
    if (slice_starts_with(text, "\xEF\xBB\xBF", 3)) slice_take(&text, 3);
    for (int number = 1; text.size; number++) {
        struct slice token;
        if (read_line(take_line(&text), &token, error) != ST_OK) {
            error_prefix(error, "line %d ", number);
            return ST_BAD_SETTING;
        }
        if (!token.size) continue;
        if (tokens->count == MAX_TOKENS)
            return FAIL(error, ST_BAD_SETTING, "it has over %d tokens; remove some", MAX_TOKENS);
        if (token.size < SHORT_TOKEN_BYTES && !*short_line) *short_line = number;
        if (tokens->items) memcpy(&tokens->items[tokens->count], token.data, token.size);
        tokens->count++;
    }
    return ST_OK;
}

static void warn(const char *path, int short_line) {
    struct stat about;
    if (stat(path, &about) == 0 && about.st_mode & (S_IROTH | S_IWOTH))
        log_warning("saccade: every user of this machine may %s %s; chmod 600 it",
                    about.st_mode & S_IWOTH ? "change" : "read", path);
    if (short_line)
        log_warning("saccade: the token on line %d of %s has under %d characters, and could be "
                    "guessed; make one with: openssl rand -hex 32",
                    short_line, path, SHORT_TOKEN_BYTES);
}

static enum status read_text(const char *path, struct slice text, struct tokens *tokens,
                             struct error *error) {
    int short_line;
    struct tokens counted = {0};
    TRY(read_lines(text, &counted, &short_line, error));
    if (!counted.count) return ST_OK;
    tokens->items = calloc(counted.count, sizeof *tokens->items);
    if (!tokens->items) return FAIL_MEMORY(error);
    warn(path, short_line);
    return read_lines(text, tokens, &short_line, error);
}

enum status tokens_read(const char *path, struct tokens *tokens, struct error *error) {
    *tokens = (struct tokens){0};
    struct buffer text = {0};
    int failure = file_read(path, MAX_FILE_BYTES, &text);
    if (failure) return FAIL(error, ST_BAD_SETTING, "%s", strerror(failure));
    enum status status = read_text(path, (struct slice){text.data, text.size}, tokens, error);
    explicit_bzero(text.data, text.size);
    buffer_free(&text);
    return status;
}

void tokens_free(struct tokens *tokens) {
    if (tokens->items) explicit_bzero(tokens->items, tokens->count * sizeof *tokens->items);
    free(tokens->items);
    *tokens = (struct tokens){0};
}

bool tokens_include(const struct tokens *tokens, const char *guess) {
    size_t length = strlen(guess);
    if (length > MAX_TOKEN_BYTES) return false;
    /* The NUL is compared too, which tells a token from its own beginning. */
    size_t word_count = length / WORD_BYTES + 1;
    struct token padded;
    padded.words[word_count - 1] = 0;
    memcpy(&padded, guess, length + 1);
    /* Volatile, or a compiler could leave either loop as soon as its outcome is known. */
    volatile uint64_t found = 0;
    for (int i = 0; i < tokens->count; i++) {
        volatile uint64_t difference = 0;
        for (size_t word = 0; word < word_count; word++)
            difference |= padded.words[word] ^ tokens->items[i].words[word];
        found |= difference == 0;
    }
    return found;
}
