/* The health service's Watch: the status now, and at each change. It needs no token, so it lasts
 * only --client-timeout-s, and its clients then call again. */
#include "server/routes/grpc/call.h"

#include "health.pb-c.h"
#include "runtime/os/clock.h"

void watch_begin(struct call *call, const struct translation *translation) {
    call->watch = (struct watch){
        .has_begun = true,
        .is_of_liveness = translation && strcmp(translation->path.data, HEALTH_LIVE_ROUTE) == 0,
        .is_of_unknown = !translation};
}

static int status_now(const struct call *call) {
    struct error ignored;
    if (call->watch.is_of_unknown)
        return GRPC__HEALTH__V1__HEALTH_CHECK_RESPONSE__SERVING_STATUS__SERVICE_UNKNOWN;
    enum status status = call->watch.is_of_liveness
                             ? service_check_live(call->service, &ignored)
                             : service_check_accepting(call->service, &ignored);
    return status == ST_OK ? call->method->verdicts.yes : call->method->verdicts.no;
}

void watch_advance(struct call *call) {
    enum { MESSAGE_BYTES = 2 };
    const struct dispatcher *dispatcher = &call->service->dispatcher;
    struct buffer *message = &call->watch.message;
    int status = status_now(call);
    if (call->request->is_writing) return;
    if (status != call->watch.status) {
        call->watch.status = status;
        message->size = 0;
        grpc_write_prefix(message, false, MESSAGE_BYTES);
        message_write_number(message, 1, status);
        if (message->failed)
            request_abort(call->request);
        else
            call_write(call, (struct slice){message->data, message->size});
    } else if (call->outcome.status != ST_OK || dispatcher->streams.drain_began_ns ||
               clock_now_ns() - call->began_ns >= dispatcher->client_timeout_ms * NS_PER_MS) {
        call_end(call, &call->outcome);
    }
}
