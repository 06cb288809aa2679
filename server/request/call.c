/* A body of many files is handed to stream.c, and one that wraps its items to batch_request.c. */
#include "server/request/call.h"

#include "server/registry/model_ref.h"
#include "server/request/out_of_memory.h"
#include "server/request/stream/stream.h"
#include "server/routes/parameters.h"

#include <stdlib.h>
#include <string.h>

struct call {
    struct task task;              /* first, so that it converts to the call */
    struct connection *connection; /* NULL once the client has left or has its answer */
    const struct http_request *request;
    const struct translation *translation;
    struct query query;
    struct model_ref ref;
    struct upload *upload; /* NULL before there is a model, and once the job has been submitted */
    bool is_admitted;
    struct attempt attempt;
};

static void destroy(struct call *call) {
    task_cancel(&call->task);
    upload_destroy(call->upload);
    job_dispose(&call->task.job);
    model_ref_release(&call->task.service->registry, &call->ref);
    free(call);
}

/* A job that is in the scheduler must come back first. */
static void on_abandon(void *context) {
    struct call *call = context;
    call->connection = NULL;
    if (call->task.is_submitted)
        task_cancel(&call->task);
    else
        destroy(call);
}

static void fail(struct call *call, const struct error *error) {
    connection_reply_error(call->connection, error);
    on_abandon(call);
}

static enum status check_room(struct call *call, size_t body_bytes, struct error *error) {
    struct job *job = &call->task.job;
    if (!call->is_admitted)
        TRY(scheduler_check_room(call->task.service->scheduler, job->model, job->options.latest,
                                 error));
    return memory_check_backlog(call->connection, job->model, body_bytes, error);
}

/* A request has no deadline while it may be a stream, whose files each get their own. */
static void set_timed(struct call *call, bool is_timed) {
    int64_t timeout_ms = call->task.job.options.timeout_ms;
    if (!timeout_ms || is_timed == (call->task.deadline_ns != 0)) return;
    task_cancel(&call->task);
    task_await(&call->task, connection_exchange(call->connection)->began_ns,
               is_timed ? timeout_ms : 0);
}

/* Called whenever the body of a single item grows. False if the call has been refused, and is gone.
 */
static bool admit(struct call *call, size_t body_bytes) {
    struct connection *connection = call->connection;
    struct error error;
    if (check_room(call, body_bytes, &error) != ST_OK) {
        connection_refuse(connection, &error);
        destroy(call);
        return false;
    }
    call->is_admitted = true;
    set_timed(call, true);
    backlog_set(&connection_group(connection)->backlog, connection_share(connection), body_bytes);
    return true;
}

static void on_overtaken(struct task *task, const struct error *cause) {
    fail((struct call *)task, cause);
}

static void on_finished(struct task *task) {
    struct call *call = (struct call *)task;
    struct job *job = &task->job;
    if (call->connection && job->error.status == ST_OK) {
        connection_reply(call->connection, call->translation->write_response(job));
    } else if (call->connection) {
        attempt_explain_job(&call->attempt, connection_group(call->connection), job, &job->error);
        connection_reply_error(call->connection, &job->error);
    }
    destroy(call);
}

static void submit(struct call *call, struct unpacked_file *file) {
    struct job *job = &call->task.job;
    job->body = buffer_take(&file->bytes);
    job->error = file->error;
    unpacked_file_free(file);
    upload_destroy(call->upload);
    call->upload = NULL;
    if (job->error.status == ST_OK && !admit(call, job->body.capacity)) return;
    if (job->error.status == ST_OK && call->translation->wrapping) {
        batch_request_start(call->task.service, call->connection, call->request,
                            call->translation->wrapping, job);
        destroy(call);
        return;
    }
    call->attempt = attempt_begin(connection_group(call->connection), job->body.capacity, true);
    if (job->error.status != ST_OK || task_submit(&call->task, call->connection) != ST_OK)
        fail(call, &job->error);
}

static void become_stream(struct call *call) {
    backlog_set(&connection_group(call->connection)->backlog, connection_share(call->connection),
                0);
    stream_start(call->task.service, call->connection, call->upload, &call->task.job);
    call->upload = NULL;
    destroy(call);
}

static void on_upload_changed(void *context) {
    struct call *call = context;
    struct unpacked_file file;
    struct error error;
    if (upload_is_stream(call->upload)) {
        become_stream(call);
        return;
    }
    switch (upload_next(call->upload, 0, &file, &error)) {
    case UPLOAD_PENDING:
        if (upload_lone_bytes(call->upload) && admit(call, upload_lone_bytes(call->upload)) &&
            call->request->chunked && upload_is_between_images(call->upload))
            set_timed(call, false);
        break;
    case UPLOAD_FILE: submit(call, &file); break;
    case UPLOAD_NEEDS_MEMORY:
        upload_refuse_memory(call->upload);
        on_upload_changed(call);
        break;
    case UPLOAD_ENDED: fail(call, &error); break;
    }
}

static uv_buf_t lend_room(void *context) {
    return upload_lend_room(((struct call *)context)->upload);
}

static void on_data(void *context, struct slice data) {
    struct call *call = context;
    upload_add(call->upload, data);
    on_upload_changed(call);
}

static void on_end(void *context, const struct error *outcome) {
    struct call *call = context;
    upload_end(call->upload, outcome);
    on_upload_changed(call);
}

static bool may_be_stream(const struct call *call) {
    const char *type = http_header(call->request, "Content-Type");
    if (call->translation->wrapping) return false;
    return call->request->chunked ||
           (type && (strcasestr(type, "multipart/") || strcasestr(type, "tar")));
}

/* Only the first bytes of a body show for certain whether it is a stream, which would wait for
 * room. A client that offers to keep them is judged by its headers. */
static bool offers_one_file(const struct call *call) {
    const struct http_request *request = call->request;
    const struct connections *all = connection_group(call->connection);
    return request->expects_continue && !may_be_stream(call) && !request->chunked &&
           request->content_length <= all->max_body_bytes &&
           request->content_length <= pool_usage(all->pool).limit_bytes;
}

static enum status prepare(struct call *call, struct error *error) {
    struct job *job = &call->task.job;
    int64_t timeout_ms = job->options.timeout_ms;
    exchange_set_model(connection_exchange(call->connection), call->ref.model);
    job_init(job, call->ref.model);
    job->options.timeout_ms = timeout_ms;
    TRY(call->translation->read_options(call->request, &call->query, job, error));
    if (offers_one_file(call)) TRY(check_room(call, call->request->content_length, error));
    return upload_create(call->connection, call->request, call->translation->wrapping != NULL,
                         job->model->allocator, &call->upload, error);
}

static void take_body(struct call *call) {
    struct error error;
    if (prepare(call, &error) != ST_OK) {
        fail(call, &error);
        return;
    }
    if (may_be_stream(call)) set_timed(call, false);
    upload_watch(call->upload, on_upload_changed, call);
    connection_take_body(call->connection, (struct body_handler){.on_data = on_data,
                                                                 .on_end = on_end,
                                                                 .on_abandon = on_abandon,
                                                                 .context = call,
                                                                 .lend_room = lend_room});
}

static void on_ref_settled(void *context, const struct error *outcome) {
    struct call *call = context;
    struct connection *connection = call->connection;
    if (outcome->status == ST_OK)
        take_body(call);
    else
        fail(call, outcome);
    connection_resume(connection);
}

enum status call_read_query(const struct http_request *request, struct call_plan *plan,
                            struct error *error) {
    TRY(query_parse(request->query, &plan->query, error));
    return parameters_read_timeout(&plan->query, &plan->timeout_ms, error);
}

void call_start(struct service *service, struct connection *connection,
                const struct http_request *request, const struct call_plan *plan) {
    struct error error;
    struct call *call = NULL;
    if (service_check_ready(service, &error) == ST_OK &&
        connection_check_place(connection, &error) == ST_OK && !(call = malloc(sizeof *call)))
        (void)FAIL_MEMORY(&error);
    if (!call) {
        connection_refuse(connection, &error);
        return;
    }
    *call = (struct call){.task = {.job.options.timeout_ms = plan->timeout_ms,
                                   .service = service,
                                   .finished = on_finished,
                                   .overtaken = on_overtaken},
                          .connection = connection,
                          .request = request,
                          .translation = plan->translation,
                          .query = plan->query,
                          .ref = {.on_settled = on_ref_settled, .context = call}};
    task_await(&call->task, connection_exchange(connection)->began_ns, plan->timeout_ms);
    if (model_ref_acquire(&service->registry, &call->ref, plan->model, plan->version, &error) !=
        ST_OK)
        fail(call, &error);
    else if (call->ref.model)
        take_body(call);
    else
        connection_hold(connection, on_abandon, call);
}
