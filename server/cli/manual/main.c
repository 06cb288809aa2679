/* Run by the build: fills the templates beside this file from the tables of commands and settings.
 * A template's line such as @MAN_SETTINGS@ stands for what that writer prints. make docs uses the
 * Markdown ones. */
#include "server/cli/commands.h"
#include "server/cli/settings.h"

#include <stdlib.h>
#include <string.h>

/* To roff, a bare dash is a hyphen, which a shell would not take. */
static void put_roff(const char *text, FILE *out) {
    for (; *text; text++) {
        if (*text == '-') fputc('\\', out);
        fputc(*text, out);
        if (*text == '\\') fputc('e', out);
    }
}

static void put_man_flag(const char *flag, const char *placeholder, const char *help, FILE *out) {
    fputs(".TP\n\\fB", out);
    put_roff(flag, out);
    fputs("\\fR", out);
    if (placeholder) fprintf(out, " \\fI%s\\fR", placeholder);
    fputs("\n\\&", out);
    put_roff(help, out);
    fputc('\n', out);
}

static void put_limit(const struct field *row, double limit, FILE *out) {
    static const char *const units[] = {"", "K", "M", "G", "T"};
    size_t unit = 0;
    for (; row->kind == FIELD_BYTES && limit >= 1024 && unit + 1 < LENGTH(units); unit++)
        limit /= 1024;
    fprintf(out, "%.15g%s", limit, units[unit]);
}

static bool has_range(const struct field *row) {
    return row->kind == FIELD_INTEGER || row->kind == FIELD_BYTES || row->kind == FIELD_REAL;
}

static void put_range(const struct field *row, FILE *out) {
    put_limit(row, row->low, out);
    fputs(" to ", out);
    put_limit(row, row->high, out);
}

static void put_man_settings(FILE *out) {
    char spelling[SETTING_SPELLING_BYTES];
    for (const struct field *row = settings_table(); row->name; row++) {
        put_man_flag(setting_spell_flag(row, spelling), row->placeholder, row->help, out);
        fprintf(out, ".br\n%s", setting_spell_variable(row, spelling));
        if (has_range(row)) {
            fputs("; ", out);
            put_range(row, out);
        }
        if (row->initial) {
            fputs("; default ", out);
            put_roff(row->initial, out);
        }
        fputc('\n', out);
    }
}

static void put_man_synopsis(FILE *out) {
    for (const struct command *command = commands; command->name; command++) {
        char arguments[256] = "";
        FILE *text = fmemopen(arguments, sizeof arguments - 1, "w");
        if (!text) abort();
        command_print_arguments(command, text);
        fclose(text);
        fprintf(out, "\\fBsaccade %s\\fR", command->name);
        put_roff(arguments, out);
        fputs("\n.br\n", out);
    }
}

static void put_man_commands(FILE *out) {
    for (const struct command *command = commands; command->name; command++) {
        put_man_flag(command->name, NULL, command->help, out);
        if (!command->flags[0].spelling) continue;
        fputs(".RS\n", out);
        for (const struct command_flag *flag = command->flags; flag->spelling; flag++)
            put_man_flag(flag->spelling, flag->placeholder, flag->help, out);
        fputs(".RE\n", out);
    }
}

static void put_bash_commands(FILE *out) {
    char spelling[SETTING_SPELLING_BYTES];
    fputs("    local settings='", out);
    for (const struct field *row = settings_table(); row->name; row++)
        fprintf(out, " %s", setting_spell_flag(row, spelling));
    fputs("'\n    local -A flags=(\n", out);
    for (const struct command *command = commands; command->name; command++) {
        fprintf(out, "        [%s]=\"--help", command->name);
        for (const struct command_flag *flag = command->flags; flag->spelling; flag++)
            fprintf(out, " %s", flag->spelling);
        fputs("$settings\"\n", out);
    }
    fputs("    )\n    local -A takes_models=(", out);
    for (const struct command *command = commands; command->name; command++)
        if (command->operands && strstr(command->operands, "PATH"))
            fprintf(out, " [%s]=yes", command->name);
    fputs(" )\n", out);
}

static void put_bash_value(const char *flag, const struct field *row, FILE *out) {
    if (!row->placeholder) return;
    bool is_file = strcmp(row->placeholder, "FILE") == 0 || strcmp(row->placeholder, "PATH") == 0;
    fprintf(out, "        [%s]='%s", flag, is_file ? "FILE" : row->word ? row->word : " ");
    for (const char *const *choice = row->choices; choice && *choice; choice++)
        fprintf(out, " %s", *choice);
    fputs("'\n", out);
}

static void put_bash_values(FILE *out) {
    char spelling[SETTING_SPELLING_BYTES];
    for (const struct field *row = settings_table(); row->name; row++)
        put_bash_value(setting_spell_flag(row, spelling), row, out);
    for (const struct command *command = commands; command->name; command++)
        for (const struct command_flag *flag = command->flags; flag->spelling; flag++)
            put_bash_value(flag->spelling, &(struct field){.placeholder = flag->placeholder}, out);
}

static void put_man_title(FILE *out) {
    fputs(".TH SACCADE 1 \"\" \"saccade " SACCADE_VERSION "\" \"User Commands\"\n", out);
}

static void put_markdown_settings(FILE *out) {
    char spelling[SETTING_SPELLING_BYTES];
    fputs("| Flag | Default | Range | Meaning |\n|---|---|---|---|\n", out);
    for (const struct field *row = settings_table(); row->name; row++) {
        fprintf(out, "| `%s` | %s | ", setting_spell_flag(row, spelling),
                row->initial ? row->initial : "");
        if (has_range(row)) put_range(row, out);
        fprintf(out, " | %s |\n", row->help);
    }
}

static void put_markdown_error(const char *code, int http, const char *cause, FILE *out) {
    if (cause) fprintf(out, "| %d | `%s` | %s |\n", http, code, cause);
}

static void put_markdown_errors(FILE *out) {
    fputs("| Status | Code | Cause |\n|---|---|---|\n", out);
#define PUT_ERROR(name, code, http, cause) put_markdown_error(code, http, cause, out);
    STATUS_LIST(PUT_ERROR)
}

static void put_line(const char *line, FILE *out) {
    static const struct {
        const char *line;
        void (*put)(FILE *out);
    } writers[] = {
        {"@MAN_TITLE@\n", put_man_title},
        {"@MAN_SYNOPSIS@\n", put_man_synopsis},
        {"@MAN_COMMANDS@\n", put_man_commands},
        {"@MAN_SETTINGS@\n", put_man_settings},
        {"@BASH_COMMANDS@\n", put_bash_commands},
        {"@BASH_VALUES@\n", put_bash_values},
        {"@MARKDOWN_SETTINGS@\n", put_markdown_settings},
        {"@MARKDOWN_ERRORS@\n", put_markdown_errors},
    };
    for (size_t i = 0; i < LENGTH(writers); i++) {
        if (strcmp(line, writers[i].line) != 0) continue;
        writers[i].put(out);
        return;
    }
    fputs(line, out);
}

int main(void) {
    char line[1024];
    while (fgets(line, sizeof line, stdin)) put_line(line, stdout);
    return ferror(stdin) || fflush(stdout) || ferror(stdout) ? EXIT_FAILURE : EXIT_SUCCESS;
}
