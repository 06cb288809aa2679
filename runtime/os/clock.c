#include "runtime/os/clock.h"

#include <pthread.h>

#define MAX_STEP_NS (NS_PER_MS * UNPAUSED_CLOCK_TICK_MS * 2)

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static uint64_t last_read_ns, unpaused_ns;

uint64_t clock_unpaused_ns(void) {
    pthread_mutex_lock(&lock);
    uint64_t now_ns = clock_now_ns();
    unpaused_ns += now_ns - last_read_ns < MAX_STEP_NS ? now_ns - last_read_ns : MAX_STEP_NS;
    last_read_ns = now_ns;
    uint64_t reading_ns = unpaused_ns;
    pthread_mutex_unlock(&lock);
    return reading_ns;
}
