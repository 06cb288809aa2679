/* For a libuv timer that several events share. */
#ifndef SACCADE_SERVER_TIMER_H
#define SACCADE_SERVER_TIMER_H

#include <uv.h>

/* A timer that is due sooner stays, or a stream of calls would put it off for ever. */
static inline void timer_start_within(uv_timer_t *timer, uv_timer_cb callback, uint64_t delay_ms) {
    if (!uv_is_active((uv_handle_t *)timer) || uv_timer_get_due_in(timer) > delay_ms)
        uv_timer_start(timer, callback, delay_ms, 0);
}

#endif
