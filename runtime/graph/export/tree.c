#include "runtime/graph/export/tree.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct parser {
    struct arena *arena;
    struct json_scanner scanner;
    struct buffer string;
    struct buffer pending; /* the items of every array and object that is still open */
    int values;
};

void refuse_damaged(const struct arena *arena, const char *format, ...) {
    char fault[256];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(fault, sizeof fault, format, arguments);
    va_end(arguments);
    arena_refuse(arena, "it is damaged: %s; copy or export it again", fault);
}

static void free_buffers(void *object) {
    struct parser *parser = object;
    buffer_free(&parser->string);
    buffer_free(&parser->pending);
}

static void check_memory(const struct parser *parser) {
    struct error error;
    if (!parser->string.failed && !parser->pending.failed) return;
    (void)FAIL_MEMORY(&error);
    arena_fail(parser->arena, &error);
}

static const char *keep_string(struct parser *parser) {
    check_memory(parser);
    return arena_text(parser->arena, parser->string.data, parser->string.size);
}

static int compare_keys(const void *first, const void *second) {
    return strcmp((*(struct tree *const *)first)->key, (*(struct tree *const *)second)->key);
}

static struct tree *parse_value(struct parser *parser, const char *key);

static void parse_items(struct parser *parser, struct tree *tree) {
    bool is_object = tree->kind == JSON_OBJECT;
    size_t start = parser->pending.size;
    while (is_object ? json_scan_key(&parser->scanner, &parser->string)
                     : json_scan_item(&parser->scanner)) {
        const char *key = is_object ? keep_string(parser) : tree->key;
        if (is_object && strcmp(key, "metadata") == 0 && strcmp(tree->key, "nodes") == 0) {
            json_skip_value(&parser->scanner);
            continue;
        }
        struct tree *item = parse_value(parser, key);
        buffer_append(&parser->pending, &item, sizeof(struct tree *));
        tree->count++;
    }
    check_memory(parser);
    if (!tree->count) return;
    tree->items =
        arena_copy(parser->arena, parser->pending.data + start, tree->count, sizeof(struct tree *));
    parser->pending.size = start;
    if (is_object) qsort(tree->items, tree->count, sizeof(struct tree *), compare_keys);
}

/* Recurses at most JSON_MAX_DEPTH deep. */
static struct tree *parse_value(struct parser *parser, const char *key) {
    struct json_scanner *scanner = &parser->scanner;
    if (++parser->values > TREE_MAX_VALUES)
        arena_refuse(parser->arena, "its JSON has more than %d values", TREE_MAX_VALUES);
    struct tree *tree = ARENA_NEW(parser->arena, struct tree, 1);
    *tree = (struct tree){parser->arena, json_scan_value(scanner, &parser->string), .key = key};
    if (tree->kind == JSON_STRING) tree->text = keep_string(parser);
    if (tree->kind == JSON_NUMBER)
        tree->text = arena_text(parser->arena, scanner->token, scanner->at - scanner->token);
    if (tree->kind == JSON_OBJECT || tree->kind == JSON_ARRAY) parse_items(parser, tree);
    return tree;
}

const struct tree *tree_parse(struct arena *arena, const char *text, size_t bytes) {
    struct parser *parser = ARENA_NEW(arena, struct parser, 1);
    *parser = (struct parser){arena, {text, text + bytes}};
    arena_defer(arena, free_buffers, parser);
    const struct tree *tree = parse_value(parser, "JSON");
    free_buffers(parser);
    if (!json_scan_end(&parser->scanner))
        refuse_damaged(arena, "its JSON is not valid (%s)", parser->scanner.mistake);
    return tree;
}

static const struct tree *require(const struct tree *tree, bool holds, const char *what) {
    if (!holds) refuse_damaged(tree->arena, "its \"%.64s\" is not %s", tree->key, what);
    return tree;
}

int tree_index(const struct tree *object, const char *key) {
    if (!object || !require(object, object->kind == JSON_OBJECT, "an object")->count) return -1;
    const struct tree *wanted = &(struct tree){.key = key};
    struct tree **found =
        bsearch(&wanted, object->items, object->count, sizeof(struct tree *), compare_keys);
    return found ? (int)(found - object->items) : -1;
}

const struct tree *tree_find(const struct tree *object, const char *key) {
    int index = tree_index(object, key);
    return index < 0 || object->items[index]->kind == JSON_NULL ? NULL : object->items[index];
}

const struct tree *tree_get(const struct tree *object, const char *key) {
    const struct tree *member = tree_find(object, key);
    if (!member) refuse_damaged(object->arena, "its \"%.64s\" lacks \"%.64s\"", object->key, key);
    return member;
}

const struct tree *tree_choice(const struct tree *object) {
    return require(object, object->kind == JSON_OBJECT && object->count == 1, "a union")->items[0];
}

bool tree_is(const struct tree *member, const char *key) {
    return strcmp(member->key, key) == 0;
}

const struct tree *tree_array(const struct tree *array) {
    return require(array, array->kind == JSON_ARRAY, "an array");
}

const struct tree *tree_item(const struct tree *array, int index) {
    return require(array, index < tree_array(array)->count, "long enough")->items[index];
}

const char *tree_text(const struct tree *string) {
    return require(string, string->kind == JSON_STRING, "a string")->text;
}

int64_t tree_int(const struct tree *number) {
    char *end;
    errno = 0;
    int64_t integer =
        strtoll(require(number, number->kind == JSON_NUMBER, "a number")->text, &end, 10);
    require(number, !*end && !errno, "an integer of 64 bits");
    return integer;
}

double tree_float(const struct tree *number) {
    char *end;
    double value = strtod(require(number, number->text, "a number")->text, &end);
    require(number, !*end && end > number->text, "a number");
    return value;
}

bool tree_bool(const struct tree *truth) {
    return require(truth, truth->kind == JSON_TRUE || truth->kind == JSON_FALSE, "true or false")
               ->kind == JSON_TRUE;
}
