/* A registry on a real folder and a real loop, whose backend only reads each file's text. That
 * text becomes the model's digest, unless it is one of the three below. */
#ifndef SACCADE_TESTS_UNIT_SERVER_REGISTRY_FIXTURE_H
#define SACCADE_TESTS_UNIT_SERVER_REGISTRY_FIXTURE_H

#include "server/registry/control.h"
#include "server/registry/model_ref.h"
#include "tests/unit/unit.h"

#define BROKEN "broken"
#define TOO_LARGE "too large"
#define LOSES_GPU "loses the GPU"

extern struct fixture {
    struct registry registry;
    struct settings settings;           /* a test may change these before it starts the registry */
    struct error open_failure, refusal; /* what the hooks open and check_ready give */

    int starts, gpu_losses;
    struct error start_outcome;
    char events[256]; /* "+a1 -a1 " is a load and an unload; read it while none runs */
} fx;

/* A request's side of a reference, or of a load or unload by name. Zeroed is new. */
struct client {
    struct model_ref ref;
    struct control_request control;
    int answers, place; /* the second counts the answers to all clients, from 1 */
    struct error outcome;
};

/* Runs the loop once, for about a millisecond at most. Fails a test that has waited too long. */
void run_once(void);
#define RUN_UNTIL(condition)                                                                       \
    while (!(condition)) run_once()
void run_until_idle(void);
void run_for_ms(uint64_t duration_ms);

/* Opens the registry on the test's folder, and returns the outcome of the start. */
enum status start(void);
void open_registry(void);
void reload(void);
void remove_test_file(const char *name);

/* From block_loads to unblock_loads, a load that has begun does not end. */
void block_loads(void);
void unblock_loads(void);

/* Closes everything as the daemon does, and checks that nothing is left loaded or open. */
void stop(void);

/* These return at once, with what they put in client->outcome. */
enum status acquire(struct client *client, const char *name, const char *version);
enum status load_by_name(struct client *client, const char *name, const char *version);
enum status unload_by_name(struct client *client, const char *name, const char *version);
/* Runs the loop until the client is answered. */
enum status answer_to(struct client *client);
void release(struct client *client);

/* The digest of the model that a request would get, after any wait, or else the error's message. */
const char *served(const char *name, const char *version);
const char *state_of(const char *name);

#endif
