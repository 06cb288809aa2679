#include "server/cli/commands.h"

#include "server/cli/settings.h"

#include <string.h>

const struct command commands[] = {
    {"serve", "[PATH...]", "answers POST /infer."},
    {"check", "[PATH...]", "loads the models, reports on them, and exits."},
    {"doctor", "[PATH...]", "examines the machine, times each operator, and says what is slow.",
     .flags = {{"--json", NULL, "the report as JSON"},
               {"--shape", "SHAPE",
                "one item's: 256,8,8,8, or NAME=2,5 for each input, or an image's 640x480"}}},
    {"probe", NULL, "exits with 0 if the daemon that has the same settings is ready, or else 1.",
     .flags = {{"--live", NULL, "asks only whether it is alive"},
               {"--timeout-s", "S", "how long to wait for the answer; 5 by default"},
               {"--ca-file", "FILE",
                "checks that the daemon's certificate is signed by one of these"}}},
    {0},
};

static const struct command_flag *find_flag(const struct command *command, const char *argument) {
    for (const struct command_flag *flag = command->flags; flag->spelling; flag++) {
        size_t length = flag->placeholder ? strcspn(argument, "=") : strlen(argument);
        if (strlen(flag->spelling) == length && strncmp(argument, flag->spelling, length) == 0)
            return flag;
    }
    return NULL;
}

enum status command_take_flags(const char *name, int *count, char **arguments,
                               command_flag_fn *take, void *context, struct error *error) {
    const struct command *command = commands;
    while (strcmp(command->name, name) != 0) command++;
    int kept = 0, i = 0;
    for (; i < *count && strcmp(arguments[i], "--") != 0; i++) {
        const struct command_flag *flag = find_flag(command, arguments[i]);
        const char *equals = strchr(arguments[i], '=');
        if (!flag)
            arguments[kept++] = arguments[i];
        else if (flag->placeholder && !equals)
            TRY(take(context, flag->spelling, ++i < *count ? arguments[i] : "", error));
        else
            TRY(take(context, flag->spelling, equals ? equals + 1 : NULL, error));
    }
    while (i < *count) arguments[kept++] = arguments[i++];
    *count = kept;
    return ST_OK;
}

void command_print_arguments(const struct command *command, FILE *out) {
    if (command->operands) fprintf(out, " %s", command->operands);
    for (const struct command_flag *flag = command->flags; flag->spelling; flag++) {
        fprintf(out, " [%s", flag->spelling);
        if (flag->placeholder) fprintf(out, " %s", flag->placeholder);
        fputc(']', out);
    }
    fputs(" [flags]", out);
}

void commands_print_help(FILE *out) {
    for (const struct command *command = commands; command->name; command++) {
        fprintf(out, "%6s saccade %s", command == commands ? "usage:" : "", command->name);
        command_print_arguments(command, out);
        fputc('\n', out);
    }
    fputs("       saccade --version\n\n", out);
    for (const struct command *command = commands; command->name; command++) {
        fprintf(out, "%s %s\n", command->name, command->help);
        for (const struct command_flag *flag = command->flags; flag->spelling; flag++)
            fprintf(out, "    %s: %s\n", flag->spelling, flag->help);
    }
    fputs("\nA PATH is a .pt, .pt2 or .onnx file, or a folder of them; with none, the built-in "
          "superpoint-slim.\n\n"
          "A flag such as --max-batch is also the variable SACCADE_MAX_BATCH and the key\n"
          "\"max_batch\" in --config, in that order of precedence. A SIZE is like 64M or 2G.\n\n",
          out);
    settings_print_help(out);
}
