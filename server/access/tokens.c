#include "server/access/tokens.h"

#include "proto/core/slice.h"
#include "proto/json/read.h"
#include "runtime/log/log.h"
#include "runtime/os/file.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MAX_FILE_BYTES = 8 << 20, MAX_LOGGED_LINES = 10, WORD_BYTES = sizeof(uint64_t) };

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
    /* On any line, since files are joined with cat. */
    if (slice_starts_with(line, "\xEF\xBB\xBF", 3)) slice_take(&line, 3);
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

static int count_tokens(struct slice text) {
    int count = 0;
    struct slice token;
    struct error unused;
    while (text.size && count < MAX_TOKENS)
        count += read_line(take_line(&text), &token, &unused) == ST_OK && token.size;
    return count;
}

static enum status add_line(struct slice line, struct tokens *tokens, bool *is_short,
                            struct error *error) {
    struct slice token;
    TRY(read_line(line, &token, error));
    if (!token.size) return ST_OK;
    if (tokens->count == MAX_TOKENS)
        return FAIL(error, ST_BAD_SETTING, "makes over %d tokens; remove some", MAX_TOKENS);
    memcpy(&tokens->items[tokens->count++], token.data, token.size);
    *is_short = token.size < SHORT_TOKEN_BYTES;
    return ST_OK;
}

static enum status add_lines(const char *name, struct slice text, enum bad_lines bad_lines,
                             struct tokens *tokens, struct error *error) {
    int skipped = 0, short_line = 0;
    tokens->items = calloc(count_tokens(text) + 1, sizeof *tokens->items);
    if (!tokens->items) return FAIL_MEMORY(error);
    for (int number = 1; text.size; number++) {
        bool is_short = false;
        struct error fault;
        if (add_line(take_line(&text), tokens, &is_short, &fault) == ST_OK) {
            if (is_short && !short_line) short_line = number;
        } else if (bad_lines == BAD_LINES_FAIL) {
            return FAIL(error, ST_BAD_SETTING, "line %d %s", number, fault.message);
        } else if (++skipped <= MAX_LOGGED_LINES) {
            log_warning("saccade: skipped a line of %s: line %d %s", name, number, fault.message);
        }
    }
    if (skipped > MAX_LOGGED_LINES)
        log_warning("saccade: skipped %d more bad lines of %s", skipped - MAX_LOGGED_LINES, name);
    if (short_line)
        log_warning("saccade: the token on line %d of %s has under %d characters, and could be "
                    "guessed; make one with: openssl rand -hex 32",
                    short_line, name, SHORT_TOKEN_BYTES);
    return ST_OK;
}

static void wipe(struct buffer *text) {
    if (text->data) explicit_bzero(text->data, text->size);
    buffer_free(text);
}

enum status tokens_parse(const char *name, const char *text, size_t size, enum bad_lines bad_lines,
                         struct tokens *tokens, struct error *error) {
    *tokens = (struct tokens){0};
    struct buffer utf8 = {0};
    enum status status = json_normalise(text, size, &utf8, ST_BAD_SETTING, error);
    if (status == ST_OK)
        status = add_lines(name, (struct slice){utf8.data, utf8.size}, bad_lines, tokens, error);
    wipe(&utf8);
    if (status != ST_OK) tokens_free(tokens);
    return status;
}

static void warn_if_shared(const char *path) {
    struct stat about;
    if (stat(path, &about) == 0 && about.st_mode & (S_IROTH | S_IWOTH))
        log_warning("saccade: every user of this machine may %s %s; chmod 600 it",
                    about.st_mode & S_IWOTH ? "change" : "read", path);
}

enum status tokens_read(const char *path, enum bad_lines bad_lines, struct tokens *tokens,
                        struct error *error) {
    *tokens = (struct tokens){0};
    struct buffer text = {0};
    char cause[FILE_FAILURE_BYTES];
    int failure = file_read(path, MAX_FILE_BYTES, &text);
    if (failure)
        return FAIL(error, ST_BAD_SETTING, "%s", file_explain(failure, MAX_FILE_BYTES, cause));
    enum status status = tokens_parse(path, text.data, text.size, bad_lines, tokens, error);
    wipe(&text);
    if (tokens->count) warn_if_shared(path);
    return status;
}

enum status token_make(char text[MADE_TOKEN_BYTES + 1], struct error *error) {
    unsigned char bytes[MADE_TOKEN_BYTES / 2];
    if (getentropy(bytes, sizeof bytes) != 0)
        return FAIL(error, ST_BAD_SETTING, "cannot make a token: %s; give a --token-file",
                    strerror(errno));
    for (size_t i = 0; i < sizeof bytes; i++) snprintf(text + 2 * i, 3, "%02x", bytes[i]);
    explicit_bzero(bytes, sizeof bytes);
    return ST_OK;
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
