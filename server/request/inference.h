/* A request that runs a model: a source of items, the options of their jobs, and a sink for their
 * results. It waits for the model, admits items, applies the deadline, hands results on in order,
 * and cancels what a client has left. A protocol is a source and a sink, and nothing more.
 * Loop thread only; never blocks. */
#ifndef SACCADE_SERVER_REQUEST_INFERENCE_H
#define SACCADE_SERVER_REQUEST_INFERENCE_H

#include "proto/http/query.h"
#include "server/registry/model_ref.h"
#include "server/request/request.h"
#include "server/request/window.h"

struct inference;

enum frames { FRAMES_FIRST, FRAMES_ALL }; /* of a TIFF or a GIF */

enum source_step {
    SOURCE_PENDING, /* it calls inference_advance when it may have more */
    SOURCE_ITEM,
    SOURCE_ENDED, /* the error says how */
};

struct item_source {
    /* Begins to read the body. */
    enum status (*open)(struct inference *inference, struct error *error);
    /* An item is a file, which the caller then holds, or an empty one that `fill` completes. */
    enum source_step (*next)(struct inference *inference, struct unpacked_file *file,
                             struct error *error);
    /* Optional. What the job borrows must last until the protocol's dispose. */
    void (*fill)(struct inference *inference, int64_t index, struct job *job);
    /* Optional. Once, after open has succeeded, when no more items are wanted. */
    void (*close)(struct inference *inference);
    /* Optional: frees what its items borrow, once no job or offload can use it. */
    void (*dispose)(struct inference *inference);
};

/* A failure from any of these ends the request's items. If no part of a reply has left by then, the
 * client gets it as a plain error. */
struct result_sink {
    enum status (*open)(struct inference *inference, struct error *error); /* optional */
    /* Optional: sends what it can, and sets the window's sink_bytes and is_sink_full. */
    enum status (*flush)(struct inference *inference, struct error *error);
    /* Each item in order, once it is done. It may take what the item's job holds. */
    enum status (*take)(struct inference *inference, struct item *item, struct error *error);
    /* After the last item, and at each advance from then on. True once it has given the reply. */
    bool (*finish)(struct inference *inference);
    void (*close)(struct inference *inference); /* optional; the request has ended */
};

struct protocol {
    /* Once the model is loaded, and before the body is read. The options have its defaults. */
    enum status (*read_options)(struct inference *inference, const struct query *query,
                                struct error *error);
    const struct item_source *source; /* which may put another in its place */
    const struct result_sink *sink;
    const struct result_sink *stream_sink; /* if the source may call inference_become_stream */
    size_t state_bytes;
    /* Optional: frees what the state holds, once no job or offload can use it. */
    void (*dispose)(struct inference *inference);
    const void *context;
};

struct inference {
    struct window window;    /* first, so that it converts to the inference */
    struct request *request; /* NULL once the client has left or has its answer */
    struct protocol protocol;
    void *state;                     /* the protocol's, zeroed at first */
    void *source_state, *sink_state; /* their own */
    struct error outcome;            /* ST_OK unless its items have ended early */

    /* For read_options to set. Zeroed, the source takes no video. */
    struct frame_options {
        int64_t every;
        int64_t frames; /* enum frames */
    } frames;

    /* For the source to set. */
    double first_stamp_s;    /* of MJPEG */
    bool is_untimed;         /* while it may be a stream, whose items each get their own deadline */
    bool awaits_memory;      /* the client may then wait for it */
    uint64_t first_doubtful; /* the first item that may be wrong, though it has a result */

    const struct result_sink *sink; /* NULL until there is a model */
    bool has_source, is_admitted, is_offloaded;
    struct query query;
    struct model_ref ref;
    struct offload offload;
    size_t stream_bytes; /* that the backlog counts for it */
};

/* What must be known before there is a model. */
struct inference_target {
    const char *model, *version; /* as for model_ref_acquire */
    struct query query;          /* points into the request */
    int64_t timeout_ms;          /* from the request's head; 0 for none */
};

/* Takes over the request. The protocol and the target are copied. */
void inference_start(struct dispatcher *dispatcher, struct request *request,
                     const struct protocol *protocol, const struct inference_target *target);

/* Does whatever has become possible, and may free the inference. It is for a source's or a sink's
 * own events, and never for inside one of their entries. */
void inference_advance(void *inference);
/* The same, after ending its items with the failure unless that is NULL. */
void inference_wake(struct inference *inference, const struct error *failure);

/* The rest is for inside those entries. */

/* Whether a request that is no stream may hold so many bytes while it waits and, until it has
 * reserved some, whether the queue has room for an item. */
enum status inference_check_room(struct inference *inference, size_t bytes, struct error *error);
/* Counts them as its own, if so. */
enum status inference_reserve(struct inference *inference, size_t bytes, struct error *error);

/* Before the first item. From now on it waits for room where it would have been refused, each item
 * has a deadline of its own, and the stream_sink takes the results. */
enum status inference_become_stream(struct inference *inference, struct error *error);

/* Runs the work on another thread, and then advances. Meanwhile the source's next and the sink's
 * finish are not called. */
void inference_offload(struct inference *inference, void (*work)(void *inference));

#endif
