#include "runtime/graph/export/expression.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_DEPTH = 200, MAX_ARGUMENTS = 32, MAX_TEXT_BYTES = 200 };

/* Python's precedences, from the loosest. */
enum {
    CONDITION,
    OR,
    AND,
    NOT,
    COMPARE,
    BIT_OR,
    BIT_XOR,
    BIT_AND,
    SHIFT,
    SUM,
    PRODUCT,
    SIGN,
    POWER
};

/* A sign comes before any other that it begins with. */
static const struct infix {
    const char *sign, *function;
    int precedence;
} infixes[] = {
    {"or", "or_", OR},         {"and", "and_", AND},    {"==", "eq", COMPARE},
    {"!=", "ne", COMPARE},     {"<=", "le", COMPARE},   {">=", "ge", COMPARE},
    {"<<", "lshift", SHIFT},   {">>", "rshift", SHIFT}, {"<", "lt", COMPARE},
    {">", "gt", COMPARE},      {"|", "or_", BIT_OR},    {"^", "xor", BIT_XOR},
    {"&", "and_", BIT_AND},    {"+", "add", SUM},       {"-", "sub", SUM},
    {"**", "pow", POWER},      {"*", "mul", PRODUCT},   {"//", "floordiv", PRODUCT},
    {"/", "truediv", PRODUCT}, {"%", "mod", PRODUCT},
};

struct parser {
    struct names *names;
    const char *whole, *at;
    int depth;
};

__attribute__((noreturn)) static void refuse(const struct parser *parser) {
    arena_refuse(parser->names->arena,
                 "it has a rule for its sizes that saccade cannot read (%.200s); export it with "
                 "those sizes fixed",
                 parser->whole);
}

static bool is_in_word(char letter) {
    return isalnum((unsigned char)letter) || letter == '_' || (letter & 0x80);
}

static bool sees(struct parser *parser, const char *token) {
    size_t length = strlen(token);
    while (*parser->at == ' ' || *parser->at == '\n') parser->at++;
    return strncmp(parser->at, token, length) == 0 &&
           !(is_in_word(token[length - 1]) && is_in_word(parser->at[length]));
}

static bool accept(struct parser *parser, const char *token) {
    if (!sees(parser, token)) return false;
    parser->at += strlen(token);
    return true;
}

static void expect(struct parser *parser, const char *token) {
    if (!accept(parser, token)) refuse(parser);
}

static const char *read_word(struct parser *parser) {
    const char *start = parser->at;
    while (is_in_word(*parser->at)) parser->at++;
    if (parser->at == start) refuse(parser);
    return arena_text(parser->names->arena, start, parser->at - start);
}

/* NULL unless one comes next. */
static const char *read_string(struct parser *parser) {
    if (!sees(parser, "'") && !sees(parser, "\"")) return NULL;
    const char *start = parser->at + 1;
    const char *end = strchr(start, *parser->at);
    if (!end) refuse(parser);
    parser->at = end + 1;
    return arena_text(parser->names->arena, start, end - start);
}

static const char *join(const struct parser *parser, const char *first, const char *second,
                        const char *third) {
    char *text = arena_printf(parser->names->arena, "%.*s%.*s%.*s", MAX_TEXT_BYTES, first,
                              MAX_TEXT_BYTES, second, MAX_TEXT_BYTES, third);
    if (strlen(text) > MAX_TEXT_BYTES) memcpy(text + MAX_TEXT_BYTES - 3, "...", 4);
    return text;
}

static struct expression read_number(struct parser *parser) {
    struct graph *graph = parser->names->block->graph;
    const char *start = parser->at;
    char *integer_end, *end;
    int64_t integer = strtoll(start, &integer_end, 10);
    double number = strtod(start, &end);
    if (end == start) refuse(parser);
    parser->at = end;
    return (struct expression){end == integer_end
                                   ? int_term(graph, integer)
                                   : (struct term){graph_float(graph, number), TERM_FLOAT},
                               arena_text(parser->names->arena, start, end - start)};
}

/* What is in the next brackets, or after the next dot. */
static const char *read_step(struct parser *parser) {
    if (accept(parser, ".")) return read_word(parser);
    expect(parser, "[");
    const char *step = read_string(parser);
    if (!step) step = read_word(parser);
    expect(parser, "]");
    return step;
}

static int index_below(const struct parser *parser, const char *step, int count) {
    char *end;
    long index = strtol(step, &end, 10);
    if (*end || end == step || index < 0 || index >= count) refuse(parser);
    return (int)index;
}

/* The file names the members of *args and **kwargs by themselves, and a guard by their whole. */
static const struct leaf *read_path(struct parser *parser) {
    const struct names *names = parser->names;
    const char *name = read_step(parser);
    const struct nesting *place = nesting_find(&names->arguments, name);
    if (!place) {
        const char *step = read_step(parser);
        if (strcmp(name, "flat_args") == 0)
            return &names->leaves[index_below(parser, step, names->leaf_count)];
        place = nesting_find(&names->arguments, join(parser, name, "_", step));
        if (!place) place = nesting_find(&names->arguments, step);
        if (!place) refuse(parser);
    }
    while (place->leaf < 0) {
        const char *step = read_step(parser);
        const struct nesting *member = nesting_find(place, step);
        place = member ? member : &place->members[index_below(parser, step, place->count)];
    }
    return &names->leaves[place->leaf];
}

static struct expression read_input(struct parser *parser) {
    const struct leaf *leaf = read_path(parser);
    if (accept(parser, ".size()"))
        return leaf->lengths[index_below(parser, read_step(parser), leaf->rank)];
    if (!leaf->itself.term.value) refuse(parser);
    return leaf->itself;
}

static struct expression read_above(struct parser *parser, int precedence);

/* Its other arguments are SymPy's assumptions. */
static const char *read_quoted_argument(struct parser *parser) {
    const char *text = read_string(parser);
    if (!text) refuse(parser);
    parser->at += strcspn(parser->at, ")");
    expect(parser, ")");
    return text;
}

static struct expression read_call(struct parser *parser, const char *function) {
    struct names *names = parser->names;
    if (strcmp(function, "Symbol") == 0) return names->symbol(names, read_quoted_argument(parser));
    if (strcmp(function, "Float") == 0)
        return read_number(&(struct parser){names, parser->whole, read_quoted_argument(parser)});
    const char *between = strcmp(function, "Add") == 0   ? " + "
                          : strcmp(function, "Mul") == 0 ? " * "
                                                         : ", ";
    struct term terms[MAX_ARGUMENTS];
    const char *text = "";
    int count = 0;
    do {
        if (count == MAX_ARGUMENTS) refuse(parser);
        struct expression argument = read_above(parser, CONDITION);
        text = join(parser, text, count ? between : "", argument.text);
        terms[count++] = argument.term;
    } while (accept(parser, ","));
    expect(parser, ")");
    if (strcmp(function, "Integer") != 0 && between[1] != '*')
        text = join(parser, between[1] == '+' ? "" : function, "(", join(parser, text, ")", ""));
    return (struct expression){compute(names->block, function, terms, count), text};
}

static struct expression read_prefixed(struct parser *parser, const char *sign,
                                       const char *function, int precedence) {
    struct block *block = parser->names->block;
    struct expression inner = read_above(parser, precedence);
    const struct value *value = inner.term.value;
    bool is_literal = *sign == '-' && value->kind == VALUE_INT && value->integer >= 0;
    return (struct expression){is_literal ? int_term(block->graph, -value->integer)
                                          : compute(block, function, TERMS(inner.term)),
                               join(parser, sign, inner.text, "")};
}

static struct expression read_operand(struct parser *parser) {
    if (accept(parser, "not")) return read_prefixed(parser, "not ", "not_", NOT);
    if (accept(parser, "-")) return read_prefixed(parser, "-", "neg", SIGN);
    if (accept(parser, "(")) {
        struct expression inner = read_above(parser, CONDITION);
        expect(parser, ")");
        return (struct expression){inner.term, join(parser, "(", inner.text, ")")};
    }
    if (accept(parser, "L")) return read_input(parser);
    if (accept(parser, "math") || accept(parser, "torch")) expect(parser, ".");
    if (isdigit((unsigned char)*parser->at) || sees(parser, "inf") || sees(parser, "nan"))
        return read_number(parser);
    const char *word = read_word(parser);
    if (accept(parser, "(")) return read_call(parser, word);
    if (strcmp(word, "True") != 0 && strcmp(word, "False") != 0) refuse(parser);
    return (struct expression){{graph_bool(parser->names->block->graph, *word == 'T')}, word};
}

static struct expression read_conditional(struct parser *parser, struct expression first) {
    struct expression condition = read_above(parser, OR);
    expect(parser, "else");
    struct expression second = read_above(parser, CONDITION);
    return (struct expression){
        compute(parser->names->block, "sym_ite", TERMS(condition.term, first.term, second.term)),
        join(parser, join(parser, first.text, " if ", condition.text), " else ", second.text)};
}

static const struct infix *next_infix(struct parser *parser) {
    for (int i = 0; i < LENGTH(infixes); i++)
        if (sees(parser, infixes[i].sign)) return &infixes[i];
    return NULL;
}

/* As far as the first operator that binds more loosely. */
static struct expression read_above(struct parser *parser, int precedence) {
    if (++parser->depth > MAX_DEPTH) refuse(parser);
    struct expression left = read_operand(parser);
    for (const struct infix *infix;
         (infix = next_infix(parser)) && infix->precedence >= precedence;) {
        expect(parser, infix->sign);
        struct expression right =
            read_above(parser, infix->precedence == POWER ? SIGN : infix->precedence + 1);
        left.term = compute(parser->names->block, infix->function, TERMS(left.term, right.term));
        left.text = join(parser, left.text, join(parser, " ", infix->sign, " "), right.text);
    }
    if (precedence == CONDITION && accept(parser, "if")) left = read_conditional(parser, left);
    parser->depth--;
    return left;
}

struct expression expression_read(struct names *names, const char *text) {
    struct parser parser = {names, text, text};
    struct expression expression = read_above(&parser, CONDITION);
    if (*parser.at) refuse(&parser);
    return expression;
}
