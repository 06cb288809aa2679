/* POST /match: the matches between two images or files of features, or between many pairs. */
#include "model/match/pair.h"
#include "server/request/pair_source.h"
#include "server/request/stream/stream_sink.h"
#include "server/routes/native/replies.h"
#include "server/routes/parameters.h"
#include "server/routes/routes.h"

#include <stddef.h>
#include <string.h>

struct matching {
    struct pair_source source;     /* first, as it requires */
    struct http_response response; /* of a lone pair */
};

static const struct field fields[] = {
    {"ratio", FIELD_REAL, offsetof(struct match_options, ratio), .low = 0, .high = 1,
     .initial = "0.9"},
    {"max_distance", FIELD_REAL, offsetof(struct match_options, max_distance), .low = 0, .high = 2,
     .word = "none", .initial = "none"},
    {0},
};

static enum status check_matcher(const struct inference *inference, struct error *error) {
    const struct model *matcher = ((const struct matching *)inference->state)->source.matcher.model;
    if (!matcher || matcher->manifest.head == &head_matches) return ST_OK;
    return FAIL(error, ST_BAD_PARAMETER,
                "the model %s is no matcher; give one whose manifest has the head \"matches\"",
                matcher->name);
}

static void on_matcher_settled(void *context, const struct error *outcome) {
    struct inference *inference = context;
    struct error error = *outcome;
    ((struct matching *)inference->state)->source.awaits_matcher = false;
    if (error.status == ST_OK) check_matcher(inference, &error);
    inference_wake(inference, error.status == ST_OK ? NULL : &error);
}

static enum status read_parameter(struct inference *inference, struct parameter parameter,
                                  bool has_matcher, struct error *error) {
    struct window *window = &inference->window;
    const struct field *field = field_find(fields, parameter.name);
    if (strcmp(parameter.name, "latest") == 0 || (field && has_matcher))
        return FAIL(error, ST_BAD_PARAMETER, "%s has no use %s; leave it out", parameter.name,
                    field ? "with a matcher" : "in /match");
    if (!field)
        return parameter_set(window->model, &window->options, parameter,
                             "model, version, matcher, ratio, max_distance", error);
    return parameter_set_field(field, &((struct matching *)inference->state)->source.options,
                               parameter.value, error);
}

static enum status read_options(struct inference *inference, const struct query *query,
                                struct error *error) {
    struct pair_source *source = inference->state;
    const char *matcher = query_get(query, "matcher");
    fields_set_initial(fields, &source->options);
    inference->window.options.format = reply_accepted_format(inference->request->head);
    for (const struct parameter *one = query->parameters; one < query->parameters + query->count;
         one++)
        if (strcmp(one->name, "model") != 0 && strcmp(one->name, "version") != 0 &&
            strcmp(one->name, "matcher") != 0)
            TRY(read_parameter(inference, *one, matcher, error));
    TRY(reply_check_dtype(&inference->window.options, error));
    if (!matcher) return ST_OK;
    source->matcher = (struct model_ref){on_matcher_settled, inference};
    TRY(model_ref_acquire(inference->window.dispatcher->registry, &source->matcher, matcher, NULL,
                          error));
    source->awaits_matcher = !source->matcher.model;
    return check_matcher(inference, error);
}

static enum status take(struct inference *inference, struct item *item, struct error *error) {
    struct matching *matching = inference->state;
    bool is_pair;
    TRY(pair_source_take(inference, item, &is_pair, error));
    if (!is_pair) return ST_OK;
    return matching->source.has_list ? stream_sink.take(inference, item, error)
                                     : reply_take_item(item, &matching->response, error);
}

static bool finish(struct inference *inference) {
    struct matching *matching = inference->state;
    return matching->source.has_list ? stream_sink.finish(inference)
                                     : reply_send(inference->request, &matching->response);
}

static enum status open_stream(struct inference *inference, struct error *error) {
    return stream_sink.open(inference, error);
}

static enum status flush_stream(struct inference *inference, struct error *error) {
    return stream_sink.flush(inference, error);
}

static void close_stream(struct inference *inference) {
    stream_sink.close(inference);
}

static void dispose(struct inference *inference) {
    pair_source_dispose(inference);
    http_response_free(&((struct matching *)inference->state)->response);
}

/* So that a daemon with an extractor and its matcher needs no `model`. */
static const char *only_extractor(const struct registry *registry) {
    const char *name = NULL;
    for (EACH_ENTRY(entry, &registry->table)) {
        if (entry->model && entry->model->manifest.head != &head_keypoints) continue;
        if (name && !source_is(&entry->source, name, NULL)) return NULL;
        name = entry->source.name;
    }
    return name;
}

void route_match(struct service *service, struct request *request) {
    static const struct result_sink before_files = {.take = take, .finish = finish};
    static const struct result_sink sink = {open_stream, flush_stream, take, finish, close_stream};
    static const struct protocol protocol = {
        read_options, &pair_source, &before_files, &sink, sizeof(struct matching), dispose};
    struct route_target path;
    struct inference_target target;
    if (!route_read_inference(service, request, true, &path, &target)) return;
    target.model = query_get(&target.query, "model");
    target.version = query_get(&target.query, "version");
    if (!target.model) target.model = only_extractor(service->dispatcher.registry);
    inference_start(&service->dispatcher, request, &protocol, &target);
}
