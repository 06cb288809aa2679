#include "proto/core/buffer.h"
#include "proto/oip/pbtxt.h"
#include "tests/unit/unit.h"

#include <stdlib.h>

static void spell(const struct pbtxt *message, struct buffer *out) {
    for (const struct pbtxt *field = message->fields; field; field = field->next) {
        buffer_printf(out, "%s%s", field == message->fields ? "" : " ", field->key);
        if (field->kind == PBTXT_WORD) buffer_printf(out, "=%s", field->text);
        if (field->kind == PBTXT_STRING) buffer_printf(out, "=`%s`", field->text);
        if (field->kind != PBTXT_MESSAGE) continue;
        buffer_append_text(out, "(");
        spell(field, out);
        buffer_append_text(out, ")");
    }
}

/* The tree in short, or the error. From a copy with no NUL, so that ASan sees a read past it. */
static const char *outcome_of(const char *text, size_t size) {
    static struct error error;
    struct pbtxt *root;
    struct buffer out = {0};
    char *copy = memcpy(malloc(size ? size : 1), text, size);
    if (pbtxt_read(copy, size, ST_BAD_MODEL, &root, &error) == ST_OK) {
        spell(root, &out);
        error_set(&error, ST_OK, "%s", buffer_text(&out));
    }
    buffer_free(&out);
    pbtxt_free(root);
    free(copy);
    return error.message;
}

static const char *const spellings[][2] = {
    {"", ""},
    {"\xEF\xBB\xBF# only \"a\" {comment", ""},
    {"a:1,b : -2;c:- 0x1F\r\nd:1.5e-3f e:KIND_CPU", "a=1 b=-2 c=-0x1F d=1.5e-3f e=KIND_CPU"},
    {"a{b:1}a:{b:2},a<b<>>;", "a(b=1) a(b=2) a(b())"},
    {"a:[1, # one\n 2] a:3 b:[] c[{d:1},<d:2>]", "a=1 a=2 a=3 b c(d=1) c(d=2)"},
    {"a:\"it's\" 'a \"#\"' # cut\n \"\" b:''", "a=`it'sa \"#\"` b=``"},
    {"a:'\\n\\t\\\\\\'\\\"\\?\\101\\x41\\x4g\\1011'", "a=`\n\t\\'\"?AA\x04gA1`"},
    {"a:'\\u00e9\\U0001F600\\ud83d\\ude00\\303\\251é'", "a=`é😀😀éé`"},
};

TEST(every_spelling_is_read) {
    for (int i = 0; i < LENGTH(spellings); i++)
        ck_assert_str_eq(outcome_of(spellings[i][0], strlen(spellings[i][0])), spellings[i][1]);
}

TEST(a_mistake_is_named_with_its_line) {
    static const char *const cases[][2] = {
        {"a:1\r\n\r\nb 2", "line 3: b needs a ':'"},
        {"a {\n b:1\n", "line 3: a, from line 1, lacks its closing '}'"},
        {"a [{\nb:1 ]", "line 2: a, from line 1, lacks its closing '}'"},
        {"a < b:1 }", "lacks its closing '>'"},
        {"a:1 }", "a key should come next, not '}'"},
        {"a:[1 2]", "',' or ']' should come next, not '2'"},
        {"a:[1,]", "a value should come next, not ']'"},
        {"a:[[1]]", "a value should come next, not '['"},
        {"a:1,2", "a key should come next, not '2'"},
        {"a:", "the text ends where a value should be"},
        {"a:'one\ntwo'", "line 1: a string lacks its closing '"},
        {"// note", "a comment begins with #"},
        {"a:“x”", "not the byte 0xE2"},
        {"\xFF\xFE", "save it as UTF-8"},
        {"a:'c:\\labels'", "bad escape"},
        {"a:'\\0'", "bad escape"},
        {"a:'\\400'", "bad escape"},
        {"a:'\\x'", "bad escape"},
        {"a:'\\u12'", "bad escape"},
        {"a:'\\ud83d'", "bad escape"},
        {"a:'\\ude00'", "bad escape"},
        {"a:'\\U00110000'", "bad escape"},
    };
    for (int i = 0; i < LENGTH(cases); i++)
        ASSERT_HAS(outcome_of(cases[i][0], strlen(cases[i][0])), cases[i][1]);
    ASSERT_HAS(outcome_of("a:'x\0y'", 7), "lacks its closing");
    ASSERT_HAS(outcome_of("a:1\0b:2", 7), "not the byte 0x00");
}

TEST(a_message_that_is_cut_short_is_refused) {
    static const char text[] = "m{a:'\\ud83d\\ude00\\x41' b:[-1e+3,2] # c\n d<>}";
    for (size_t size = 1; size < strlen(text); size++) ASSERT_HAS(outcome_of(text, size), "line ");
}

TEST(depth_size_and_keys_are_limited) {
    for (int over = 0; over <= 1; over++) {
        struct buffer text = {0};
        for (int i = 0; i < PBTXT_MAX_DEPTH + over; i++) buffer_append_text(&text, "a{");
        for (int i = 0; i < PBTXT_MAX_DEPTH + over; i++) buffer_append_text(&text, "}");
        ASSERT_HAS(outcome_of(text.data, text.size), over ? "nested more than" : "a(a(");
        text.size = 0;
        buffer_printf(&text, "a%0*d:1", PBTXT_MAX_KEY_BYTES - 1 + over, 0);
        ASSERT_HAS(outcome_of(text.data, text.size), over ? "a key is longer" : "0=1");
        text.size = 0;
        buffer_printf(&text, "%*s", PBTXT_MAX_BYTES + over, "a:1");
        ASSERT_HAS(outcome_of(text.data, text.size), over ? "larger than 1 MiB" : "a=1");
        buffer_free(&text);
    }
}

TEST(words_become_numbers_and_truths) {
    static const char text[] = "n:[] n:[-0x10, 010, 9223372036854775807] x:1 n:0 "
                               "bad:[9223372036854775808, 1.0, 08, '1', yes, TRUE] "
                               "yes:[true, True, t, 1] no:[false, False, f, 0]";
    static const int64_t numbers[] = {-16, 8, INT64_MAX, 0};
    struct pbtxt *root;
    struct error error;
    int64_t number;
    bool truth;
    int count = 0;
    ck_assert_int_eq(pbtxt_read(text, strlen(text), ST_BAD_MODEL, &root, &error), ST_OK);
    for (EACH_PBTXT(field, root, "n"))
        ck_assert(count < 4 && pbtxt_to_integer(field, &number) && number == numbers[count++]);
    ck_assert_int_eq(count, 4);
    for (EACH_PBTXT(field, root, "bad"))
        ck_assert(!pbtxt_to_integer(field, &number) && !pbtxt_to_bool(field, &truth));
    for (EACH_PBTXT(field, root, "yes")) ck_assert(pbtxt_to_bool(field, &truth) && truth);
    for (EACH_PBTXT(field, root, "no")) ck_assert(pbtxt_to_bool(field, &truth) && !truth);
    ck_assert_str_eq(pbtxt_text(root, "absent"), "");
    pbtxt_free(root);
}
