/* The commands, and the flags that each has beside the settings. */
#ifndef SACCADE_SERVER_CLI_COMMANDS_H
#define SACCADE_SERVER_CLI_COMMANDS_H

#include "proto/core/status.h"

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
    struct command_flag flags[MAX_COMMAND_FLAGS + 1]; /* end with one that has no spelling */
};

/* Ends with a row that has no name. */
extern const struct command commands[];

/* value is NULL for a flag that has no placeholder, and empty if it is missing. */
typedef enum status command_flag_fn(void *context, const char *spelling, const char *value,
                                    struct error *error);

/* Gives each of the named command's own flags to `take`. The other arguments move up, in order, and
 * *count becomes their number. */
enum status command_take_flags(const char *name, int *count, char **arguments,
                               command_flag_fn *take, void *context, struct error *error);

/* What follows the command's name in its line of usage. */
void command_print_arguments(const struct command *command, FILE *out);

void commands_print_help(FILE *out);

#endif
