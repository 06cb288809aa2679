/* The command line. */
#include "runtime/log/log.h"
#include "runtime/os/fast_exit.h"
#include "runtime/versions.h"
#include "server/cli/check.h"
#include "server/cli/commands.h"
#include "server/cli/doctor/doctor.h"
#include "server/cli/probe.h"
#include "server/server.h"

#include <stdlib.h>
#include <string.h>

enum { EXIT_USAGE = 2 };

static bool asks_for_help(int argc, char **argv) {
    for (int i = 1; i < argc && strcmp(argv[i], "--") != 0; i++)
        if (strcmp(argv[i], "--help") == 0 || strcmp(argv[i], "-h") == 0) return true;
    return strcmp(argv[1], "help") == 0;
}

static int report(const struct error *error, int exit_status) {
    log_error("saccade: %s", error->message);
    return exit_status;
}

static int print_version(void) {
    struct error error;
    puts("saccade " SACCADE_VERSION);
    fflush(stdout);
    enum status status = versions_print(stdout, &error);
    fflush(stdout);
    return status == ST_OK ? EXIT_SUCCESS : report(&error, EXIT_FAILURE);
}

static int run(int argc, char **argv) {
    if (argc < 2 || asks_for_help(argc, argv)) {
        commands_print_help(argc < 2 ? stderr : stdout);
        return argc < 2 ? EXIT_USAGE : EXIT_SUCCESS;
    }
    if (strcmp(argv[1], "--version") == 0) return print_version();
    struct error error;
    /* Never EXIT_USAGE, which Docker reserves in a health check. */
    if (strcmp(argv[1], "probe") == 0)
        return probe_run(argc - 2, argv + 2, &error) == ST_OK ? EXIT_SUCCESS
                                                              : report(&error, EXIT_FAILURE);
    bool serves = strcmp(argv[1], "serve") == 0;
    bool examines = strcmp(argv[1], "doctor") == 0;
    if (!serves && !examines && strcmp(argv[1], "check") != 0) {
        error_set(&error, ST_BAD_SETTING,
                  "there is no command '%.64s'; try saccade serve, or saccade --help", argv[1]);
        return report(&error, EXIT_USAGE);
    }
    int count = argc - 2;
    struct doctor_options options = {0};
    struct settings settings;
    if ((examines && command_take_flags("doctor", &count, argv + 2, doctor_take_flag, &options,
                                        &error) != ST_OK) ||
        settings_read(count, argv + 2, &settings, &error) != ST_OK)
        return report(&error, EXIT_USAGE);
    if (serves && settings.log_format == LOG_AS_JSON) log_use_json();
    enum status status = serves     ? server_run(&settings, &error)
                         : examines ? doctor_run(&settings, &options, &error)
                                    : check_run(&settings, &error);
    fflush(stdout); /* The report comes before the verdict. */
    return status == ST_OK ? EXIT_SUCCESS : report(&error, EXIT_FAILURE);
}

int main(int argc, char **argv) {
    exit_on_signals_as_init();
    fast_exit(run(argc, argv));
}
