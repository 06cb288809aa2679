/* Every way that saccade fails: its stable code, its HTTP status, and a sentence. Any thread. */
#ifndef SACCADE_PROTO_CORE_STATUS_H
#define SACCADE_PROTO_CORE_STATUS_H

/* Clients match on the codes, so a released one never changes. The last column is the cause
 * that the manual gives, or NULL if no client gets it as an error. */
#define STATUS_LIST(X)                                                                             \
    X(ST_OK, "ok", 200, NULL)                                                                      \
    X(ST_BAD_REQUEST, "bad_request", 400, "the request is not valid HTTP, or is cut short")        \
    X(ST_BAD_PARAMETER, "bad_parameter", 400, "a parameter is unknown, repeated or out of range")  \
    X(ST_EMPTY_BODY, "empty_body", 400, "there is no body")                                        \
    X(ST_BAD_IMAGE, "bad_image", 400, "the image is cut short or damaged")                         \
    X(ST_BAD_ARRAY, "bad_array", 400, "the arrays are malformed, or cannot be used")               \
    X(ST_BAD_STREAM, "bad_stream", 400, "a form, tar or gzip is malformed or cut short")           \
    X(ST_WRONG_SIZE, "wrong_size", 400, "the model takes another size or shape")                   \
    X(ST_IMAGE_TOO_SMALL, "image_too_small", 400, "the image is too small for the model")          \
    X(ST_MODEL_REJECTED_INPUT, "model_rejected_input", 400, "the model threw an exception")        \
    X(ST_FLOAT16_OVERFLOW, "float16_overflow", 400, "an output is too large for float16")          \
    X(ST_UNAUTHORIZED, "unauthorized", 401, "the token is missing or wrong")                       \
    X(ST_ORIGIN_NOT_ALLOWED, "origin_not_allowed", 403, "--allow-origin lacks the page's origin")  \
    X(ST_HOST_NOT_ALLOWED, "host_not_allowed", 403, "--allow-host lacks the Host")                 \
    X(ST_CONTROL_NOT_ALLOWED, "control_not_allowed", 403, "it needs --allow-control")              \
    X(ST_NOT_FOUND, "not_found", 404, "there is no such route")                                    \
    X(ST_UNKNOWN_MODEL, "unknown_model", 404, "the model does not exist, or failed to load")       \
    X(ST_METHOD_NOT_ALLOWED, "method_not_allowed", 405, "the route takes other methods")           \
    X(ST_REQUEST_TIMEOUT, "request_timeout", 408, "the client stalled, or was too slow")           \
    X(ST_SUPERSEDED, "superseded", 409, "a newer item with its latest key replaced it")            \
    X(ST_BODY_TOO_LARGE, "body_too_large", 413, "the body is over --max-body")                     \
    X(ST_TOO_MANY_PIXELS, "too_many_pixels", 413,                                                  \
      "the image is over --max-pixels or a fixed limit")                                           \
    X(ST_ITEM_TOO_LARGE, "item_too_large", 413,                                                    \
      "it could never fit in --max-memory, or in an npz")                                          \
    X(ST_UNSUPPORTED_FORMAT, "unsupported_format", 415, "the format or encoding is not read")      \
    X(ST_EXPECTATION_FAILED, "expectation_failed", 417, "Expect is not 100-continue")              \
    X(ST_HEADERS_TOO_LARGE, "headers_too_large", 431, "the headers are over their limit")          \
    X(ST_CANCELLED, "cancelled", 499, NULL)                                                        \
    X(ST_BAD_MODEL, "bad_model", 500, "the model's file or its answer cannot be served")           \
    X(ST_BAD_SETTING, "bad_setting", 500, NULL)                                                    \
    X(ST_INTERNAL, "internal", 500, "saccade is at fault")                                         \
    X(ST_DEVICE_LOST, "device_lost", 500, "the GPU failed, and the daemon is stopping")            \
    X(ST_NOT_SUPPORTED, "not_supported", 501, "saccade lacks this route of Triton's")              \
    X(ST_NOT_READY, "not_ready", 503, "the models are still loading")                              \
    X(ST_DRAINING, "draining", 503, "the daemon is stopping")                                      \
    X(ST_QUEUE_FULL, "queue_full", 503, "--max-queue, or this model's share, is full")             \
    X(ST_TOO_MANY_CONNECTIONS, "too_many_connections", 503,                                        \
      "connections or streams are at their limit")                                                 \
    X(ST_OUT_OF_MEMORY, "out_of_memory", 503, "other work holds too much of --max-memory")         \
    X(ST_DEVICE_FULL, "device_full", 503, "the item does not fit in the GPU's free memory")        \
    X(ST_MODEL_HUNG, "model_hung", 503, "a run or a decode outlasted --hang-timeout-s")            \
    X(ST_DEADLINE_EXCEEDED, "deadline_exceeded", 504, "timeout_ms has passed")                     \
    X(ST_SPILL_FULL, "spill_full", 507, "a stream's unread results filled --max-spill")

#define STATUS_ENUMERATOR(name, ...) name,
enum status { STATUS_LIST(STATUS_ENUMERATOR) };

#define PRINTF_LIKE(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))
#define LENGTH(array) ((int)(sizeof(array) / sizeof(__typeof__(*(array)))))

struct error {
    enum status status;
    char message[768]; /* may quote a user's bytes: escape it on the way out */
};

const char *status_code(enum status status);
int status_http(enum status status);

/* The arguments may include the error's own message. */
void error_set(struct error *error, enum status status, const char *format, ...) PRINTF_LIKE(3);

/* Puts text in front of the message, to say where the failure was. */
void error_prefix(struct error *error, const char *format, ...) PRINTF_LIKE(2);

/* return FAIL(error, ST_..., "sentence"). A macro, so that analysers see the value. */
#define FAIL(error, status, ...) (error_set(error, status, __VA_ARGS__), status)
#define FAIL_MEMORY(error) FAIL(error, ST_OUT_OF_MEMORY, "there is not enough memory")
#define FAIL_DEVICE_FULL(error) FAIL(error, ST_DEVICE_FULL, "the GPU has too little free memory")

/* Passes a failure up to the caller. */
#define TRY(call)                                                                                  \
    do {                                                                                           \
        enum status tried = (call);                                                                \
        if (tried != ST_OK) return tried;                                                          \
    } while (0)

#endif
