#include "proto/core/buffer.h"
#include "server/access/tokens.h"
#include "tests/unit/unit.h"

#include <stdio.h>
#include <sys/stat.h>

#define ALICE "alice-0123456789"
#define BOB "bob+/0123456789#~=="

static struct tokens tokens;
static struct error error;

static enum status read_text(const char *text) {
    const char *path = write_test_file("tokens", text);
    chmod(path, 0600);
    tokens_free(&tokens);
    return tokens_read(path, BAD_LINES_FAIL, &tokens, &error);
}

TEST(any_editors_file_is_read) {
    static const char *const texts[] = {
        ALICE "\n" BOB "\n",
        ALICE "\n" BOB,
        "\xEF\xBB\xBF" ALICE "\r\n" BOB "\r\n",
        ALICE "\n\xEF\xBB\xBF" BOB,
        "# Zo\xC3\xAB's team\n\n  " ALICE "\t# Alice\n \t\r\n#revoked-0123456789\n" BOB " \n#",
    };
    for (int i = 0; i < LENGTH(texts); i++) {
        ck_assert_int_eq(read_text(texts[i]), ST_OK);
        ck_assert_int_eq(tokens.count, 2);
        ck_assert(tokens_include(&tokens, ALICE) && tokens_include(&tokens, BOB));
    }
    ck_assert_int_eq(read_text("\xEF\xBB\xBF# nobody\n\n"), ST_OK);
    ck_assert(tokens.count == 0 && !tokens_include(&tokens, ""));
}

TEST(only_a_whole_token_matches) {
    for (int length = SHORT_TOKEN_BYTES; length <= SHORT_TOKEN_BYTES + 16; length++) {
        char token[64] = {0};
        for (int i = 0; i < length; i++) token[i] = (char)('a' + random_bits() % 26);
        ck_assert_int_eq(read_text(token), ST_OK);
        ck_assert(tokens_include(&tokens, token));
        for (int i = 0; i <= length; i++) {
            char kept = token[i];
            token[i] ^= 0x20; /* another case, or one byte more */
            ck_assert(!tokens_include(&tokens, token));
            token[i] = '\0';
            ck_assert(tokens_include(&tokens, token) == (i == length));
            token[i] = kept;
        }
    }
    tokens_free(&tokens);
}

TEST(a_bad_line_is_named_and_not_quoted) {
    static const char *const texts[] = {ALICE "\nBearer " BOB, ALICE "\n" BOB "\xC2\xA0\n",
                                        ALICE "\n" BOB "\r" ALICE, ALICE "\n\xFF\xFE" BOB};
    for (int i = 0; i < LENGTH(texts); i++) {
        ck_assert_int_eq(read_text(texts[i]), ST_BAD_SETTING);
        ASSERT_HAS(error.message, "line 2 is not one word");
        ck_assert(!strstr(error.message, "0123") && tokens.count == 0 && !tokens.items);
    }
}

TEST(a_token_has_a_greatest_length) {
    char token[MAX_TOKEN_BYTES + 2] = {0};
    memset(token, 'a', MAX_TOKEN_BYTES);
    ck_assert_int_eq(read_text(token), ST_OK);
    ck_assert(tokens_include(&tokens, token));
    token[MAX_TOKEN_BYTES] = 'a';
    ck_assert(!tokens_include(&tokens, token));
    ck_assert_int_eq(read_text(token), ST_BAD_SETTING);
    ASSERT_HAS(error.message, "line 1 has a token of over 4096 bytes");
}

TEST(a_file_has_a_greatest_count) {
    struct buffer text = {0};
    for (int i = 1; i <= MAX_TOKENS; i++) buffer_printf(&text, ALICE "%d\n", i);
    ck_assert_int_eq(read_text(buffer_text(&text)), ST_OK);
    ck_assert(tokens_include(&tokens, ALICE "1") && tokens_include(&tokens, ALICE "1024"));
    buffer_append_text(&text, BOB);
    ck_assert_int_eq(read_text(buffer_text(&text)), ST_BAD_SETTING);
    ASSERT_HAS(error.message, "over 1024 tokens");
    buffer_free(&text);
}
