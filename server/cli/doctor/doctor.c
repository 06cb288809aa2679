#include "server/cli/doctor/doctor.h"

#include "model/load/proof.h"
#include "runtime/log/log.h"
#include "runtime/os/leave.h"
#include "server/cli/describe.h"
#include "server/cli/doctor/checkup.h"
#include "server/cli/doctor/doctor_limit.h"
#include "server/service.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct doctor {
    const struct doctor_options *options;
    struct service service;
    struct time_limit limit;
    struct checkup checkup;
    struct model_checkup **last; /* where the next model's goes; each is an errand in its turn */
    struct error outcome;
};

enum status doctor_take_flags(int *count, char **arguments, struct doctor_options *options,
                              struct error *error) {
    static const char joined[] = "--shape=";
    int kept = 0;
    int i = 0;
    for (; i < *count && strcmp(arguments[i], "--") != 0; i++) {
        if (strcmp(arguments[i], "--json") == 0)
            options->json = true;
        else if (strncmp(arguments[i], joined, strlen(joined)) == 0)
            TRY(shapes_add(&options->shapes, arguments[i] + strlen(joined), error));
        else if (strcmp(arguments[i], "--shape") == 0)
            TRY(shapes_add(&options->shapes, ++i < *count ? arguments[i] : "", error));
        else
            arguments[kept++] = arguments[i];
    }
    while (i < *count) arguments[kept++] = arguments[i++];
    *count = kept;
    return ST_OK;
}

/* A model with no example is proved on its first input, and served so from then on. */
static enum status time_model(const struct executor *executor, struct doctor *doctor,
                              const struct model_input *input, struct error *error) {
    struct model_checkup *checkup = *doctor->last;
    struct model *model = checkup->model;
    struct progress *progress = &doctor->limit.progress;
    TRY(profile_first_run(executor, model, input, progress, error));
    if (!atomic_load(&model->proved) && proof_can_use(input)) {
        struct tuning unbatched = doctor->service.config.fleet.tuning;
        unbatched.max_batch = 1;
        TRY(prove_model(executor, &unbatched, model, input, error));
    }
    return profile_model(executor, model, input, progress, &checkup->profile, error);
}

static enum status examine_on_worker(const struct executor *executor, void *argument,
                                     struct error *error) {
    struct doctor *doctor = argument;
    struct model_checkup *checkup = *doctor->last;
    struct model *model = checkup->model;
    snprintf(checkup->device, sizeof checkup->device, "%s", executor->device->name);
    if (!executor->device->is_gpu) {
        checkup->threads =
            schedule_lone_threads(&model->schedule, doctor->service.config.fleet.threads);
        checkup->workers = schedule_workers(&model->schedule);
        TRY(executor->engine->attach_thread(executor->device, checkup->threads, error));
    }
    struct model_input input;
    enum status status =
        shapes_make_input(&doctor->options->shapes, model, executor->allocator, &input, error);
    inputs_describe(&input.tensors, &checkup->input);
    if (status == ST_OK) status = time_model(executor, doctor, &input, error);
    if (status == ST_OUT_OF_MEMORY)
        error_set(error, status, "memory ran out; give a smaller --shape, or raise --max-memory");
    input_free(&input);
    return status;
}

static void examine(void *context, struct model *model, bool is_current) {
    struct doctor *doctor = context;
    if (!is_current || doctor->outcome.status == ST_DEVICE_LOST) return;
    struct model_checkup *checkup = calloc(1, sizeof *checkup);
    if (!checkup) {
        doctor->outcome.status = FAIL_MEMORY(&doctor->outcome);
        return;
    }
    checkup->model = model;
    *doctor->last = checkup;
    time_limit_renew(&doctor->limit, model->name);
    struct worker *worker =
        fleet_worker(pipeline_fleet(doctor->service.pipeline), __builtin_ctzll(model->places));
    struct error error;
    if (worker_call(worker, examine_on_worker, doctor, &error) != ST_OK) {
        checkup->failure = doctor->outcome = error;
        error_prefix(&doctor->outcome, "cannot time %s: ", model->name);
    }
    describe_engine(model, &doctor->service.config.fleet.tuning, &checkup->kernels);
    doctor->last = &checkup->next;
}

static void gather_machine(const struct service *service, struct checkup *checkup) {
    const struct fleet_config *fleet = &service->config.fleet;
    checkup->libtorch = fleet->engine ? fleet->engine->version : NULL;
    checkup->budget = service->budget;
    checkup->threads = fleet->threads;
    checkup->tier = tier_best();
    host_list_openmp(&checkup->openmp);
    checkup->why_no_gpu = service->why_no_gpu.status != ST_OK ? service->why_no_gpu.message
                          : fleet->gpus_chosen ? "--device names none that can be used"
                                               : "--device is cpu";
    for (int i = 0; i < fleet->gpus.count; i++) {
        const struct device *device =
            service->pipeline ? fleet_device(pipeline_fleet(service->pipeline), PLACE_CPU + 1 + i)
                              : NULL;
        checkup->gpus[checkup->gpu_count++] =
            (struct gpu_checkup){fleet->gpus.ordinals[i], device ? device->description : NULL};
    }
}

static void judge(struct checkup *checkup) {
    bool disturbed = checkup_judge_machine(checkup);
    for (struct model_checkup *model = checkup->models; model; model = model->next) {
        if (model->failure.status != ST_OK) continue;
        checkup_judge_operators(&model->profile, disturbed && model->threads > 1, &model->findings);
        if (model->model->facts.compiled)
            findings_add(&model->findings, (struct finding){"compiled_model"},
                         "To see every operator, run doctor on a TorchScript export of it.",
                         "It is compiled code, so only the operators that it leaves to libtorch "
                         "can be timed.");
    }
}

static void report(struct doctor *doctor) {
    struct checkup *checkup = &doctor->checkup;
    gather_machine(&doctor->service, checkup);
    judge(checkup);
    struct buffer json = {0};
    if (doctor->options->json)
        checkup_write_json(checkup, &json);
    else
        checkup_print(checkup);
    if (json.failed) doctor->outcome.status = FAIL_MEMORY(&doctor->outcome);
    fputs(buffer_text(&json), stdout);
    buffer_free(&json);
}

static void on_loaded(void *context, const struct error *outcome) {
    struct doctor *doctor = context;
    struct checkup *checkup = &doctor->checkup;
    doctor->outcome = *outcome;
    checkup->before = host_pressure("");
    int failed = doctor->service.model_counts.failing;
    if (outcome->status == ST_OK && failed)
        error_set(&doctor->outcome, ST_BAD_MODEL, "%d of the models cannot be loaded", failed);
    if (outcome->status == ST_OK) service_each_model(&doctor->service, examine, doctor);
    checkup->during = pressure_since(checkup->before, host_pressure(""));
    time_limit_stop(&doctor->limit);
    checkup->is_complete = doctor->outcome.status == ST_OK;
    report(doctor);
    /* As in the daemon, libtorch's destructors would call the lost GPU. */
    if (doctor->outcome.status == ST_DEVICE_LOST) {
        fflush(stdout);
        log_error("saccade: %s", doctor->outcome.message);
        leave_at_once(EXIT_FAILURE);
    }
    service_stop(&doctor->service);
}

static void on_progress(void *context) {
    (void)context;
}

static void dispose(struct checkup *checkup) {
    for (struct model_checkup *model; (model = checkup->models);) {
        checkup->models = model->next;
        buffer_free(&model->kernels);
        buffer_free(&model->input);
        free(model);
    }
    buffer_free(&checkup->openmp);
    buffer_free(&checkup->variables);
}

/* Making such an image could take minutes, and all of the memory. */
static enum status check_image(struct image_size size, int64_t max_pixels, struct error *error) {
    if ((int64_t)size.width * size.height <= max_pixels) return ST_OK;
    return FAIL(error, ST_BAD_SETTING,
                "an image of that --shape would be refused; give a smaller one, or raise "
                "--max-pixels");
}

enum status doctor_run(const struct settings *settings, const struct doctor_options *options,
                       struct error *error) {
    /* Static, because libtorch keeps the pool that it holds until the process ends. */
    static struct doctor doctor;
    TRY(check_image(options->shapes.image, settings->max_pixels, error));
    struct service *service = &doctor.service;
    *service =
        (struct service){.on_loaded = on_loaded, .on_progress = on_progress, .context = &doctor};
    doctor.options = options;
    doctor.last = &doctor.checkup.models;
    uv_loop_t loop;
    int failure = uv_loop_init(&loop);
    if (failure) return FAIL(error, ST_INTERNAL, "cannot start: %s", uv_strerror(failure));
    host_inspect("", &doctor.checkup.host);
    host_list_variables(&doctor.checkup.variables); /* before the engine adds its own */

    struct error refusal;
    if (service_configure(service, settings, &refusal) != ST_OK ||
        service_start(service, &loop, &refusal) != ST_OK)
        on_loaded(&doctor, &refusal);
    else if (time_limit_start(&doctor.limit, settings->hang_timeout_s, &refusal) != ST_OK)
        log_warning("saccade: doctor has no time limit: %s", refusal.message);
    uv_run(&loop, UV_RUN_DEFAULT);
    uv_loop_close(&loop);
    dispose(&doctor.checkup);
    service_dispose(service);
    *error = doctor.outcome;
    return error->status;
}
