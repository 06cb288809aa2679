/* The commands, as --help, the man page and bash completion describe them. */
#ifndef SACCADE_SERVER_CLI_COMMANDS_H
#define SACCADE_SERVER_CLI_COMMANDS_H

#include <stdbool.h>
#include <stdio.h>

/* A flag that one command has, and that is no setting. */
struct command_flag {
    const char *spelling, *placeholder, *help;
};

enum { MAX_COMMAND_FLAGS = 4 };

struct command {
    const char *name;
    const char *operands; /* for the line of usage; the command takes models if it has PATH */
    const char *help;     /* goes on from the name */
    bool takes_settings;
    struct command_flag flags[MAX_COMMAND_FLAGS + 1]; /* end with one that has no spelling */
};

/* Ends with a row that has no name. */
extern const struct command commands[];

/* What follows the command's name in its line of usage. */
void command_print_arguments(const struct command *command, FILE *out);

void commands_print_help(FILE *out);

#endif
