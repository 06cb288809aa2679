#include "server/cli/doctor/doctor.h"

#include "model/load/verification.h"
#include "runtime/log/log.h"
#include "server/cli/describe.h"
#include "server/cli/doctor/limit.h"
#include "server/cli/doctor/report.h"
#include "server/cli/one_shot.h"

#include <stdlib.h>
#include <string.h>

struct doctor {
    const struct doctor_options *options;
    struct service *service;
    struct time_limit limit;
    struct doctor_report report;
    struct model_report **last; /* where the next model's goes; each is a command in its turn */
    struct error outcome;
};

enum status doctor_take_flag(void *context, const char *spelling, const char *value,
                             struct error *error) {
    struct doctor_options *options = context;
    if (strcmp(spelling, "--shape") == 0) return shapes_add(&options->shapes, value, error);
    options->json = true;
    return ST_OK;
}

/* A model with no example is verified on its first input, and served so from then on. */
static enum status time_model(const struct executor *executor, struct doctor *doctor,
                              const struct model_input *input, struct error *error) {
    struct model_report *report = *doctor->last;
    struct model *model = report->model;
    struct progress *progress = &doctor->limit.progress;
    TRY(profile_first_run(executor, model, input, progress, error));
    if (!atomic_load(&model->verified.is_done) && verification_can_use(input)) {
        struct tuning unbatched = doctor->service->config.tuning;
        unbatched.max_batch = 1;
        TRY(verify_model(executor, &unbatched, model, input, error));
    }
    return profile_model(executor, model, input, progress, &report->profile, error);
}

static enum status examine_on_worker(const struct executor *executor, void *argument,
                                     struct error *error) {
    struct doctor *doctor = argument;
    struct model_report *report = *doctor->last;
    struct model *model = report->model;
    snprintf(report->device, sizeof report->device, "%s", executor->device->name);
    if (!executor->device->is_gpu) {
        report->threads =
            schedule_latency_threads(&model->schedule, doctor->service->config.threads);
        report->workers = schedule_workers(&model->schedule);
        TRY(executor->engine->attach_thread(executor->device, report->threads, error));
    }
    struct model_input input;
    enum status status =
        shapes_make_input(&doctor->options->shapes, model, executor->allocator, &input, error);
    inputs_describe(&input.tensors, &report->input);
    if (status == ST_OK) status = time_model(executor, doctor, &input, error);
    if (status == ST_OUT_OF_MEMORY)
        error_set(error, status, "memory ran out; give a smaller --shape, or raise --max-memory");
    input_free(&input);
    return status;
}

static void examine(struct doctor *doctor, struct model *model) {
    if (doctor->outcome.status == ST_DEVICE_LOST) return;
    struct model_report *report = calloc(1, sizeof *report);
    if (!report) {
        doctor->outcome.status = FAIL_MEMORY(&doctor->outcome);
        return;
    }
    report->model = model;
    *doctor->last = report;
    time_limit_renew(&doctor->limit, model->name);
    struct worker *worker = models_loader(doctor->service->models, model);
    struct error error;
    if (worker_call(worker, examine_on_worker, doctor, &error) != ST_OK) {
        report->failure = doctor->outcome = error;
        error_prefix(&doctor->outcome, "cannot time %s: ", model->name);
    }
    describe_engine(model, &doctor->service->config.tuning, &report->kernels);
    doctor->last = &report->next;
}

static void gather_machine(const struct service *service, struct doctor_report *report) {
    const struct scheduler_config *config = &service->config;
    report->libtorch = config->engine ? config->engine->version : NULL;
    report->budget = service->budget;
    report->threads = config->threads;
    report->tier = tier_best();
    host_list_openmp(&report->openmp);
    report->why_no_gpu = service->why_no_gpu.status != ST_OK ? service->why_no_gpu.message
                         : config->gpus_chosen ? "--device names none that can be used"
                                               : "--device is cpu";
    for (int i = 0; i < config->gpus.count; i++) {
        const struct device *device =
            service->models ? models_device(service->models, CPU_INDEX + 1 + i) : NULL;
        report->gpus[report->gpu_count++] =
            (struct gpu_report){config->gpus.ordinals[i], device ? device->description : NULL};
    }
}

static void add_findings(struct doctor_report *report) {
    bool disturbed = report_diagnose_machine(report);
    for (struct model_report *model = report->models; model; model = model->next) {
        if (model->failure.status != ST_OK) continue;
        report_diagnose_operators(&model->profile, disturbed && model->threads > 1,
                                  &model->findings);
        if (model->model->facts.format == FORMAT_AOTINDUCTOR)
            findings_add(&model->findings, (struct finding){"compiled_model"},
                         "To see every operator, run doctor on an export that is not compiled.",
                         "It is compiled code, so only the operators that it leaves to libtorch "
                         "can be timed.");
    }
}

static void print_report(struct doctor *doctor) {
    struct doctor_report *report = &doctor->report;
    gather_machine(doctor->service, report);
    add_findings(report);
    struct buffer json = {0};
    if (doctor->options->json)
        report_write_json(report, &json);
    else
        report_print(report);
    if (json.failed) doctor->outcome.status = FAIL_MEMORY(&doctor->outcome);
    fputs(buffer_text(&json), stdout);
    buffer_free(&json);
}

static void on_started(void *context, struct service *service, struct error *outcome) {
    struct doctor *doctor = context;
    struct doctor_report *report = &doctor->report;
    doctor->service = service;
    doctor->outcome = *outcome;
    report->before = host_pressure("");
    int failed = service->registry.table.counts.failing;
    if (outcome->status == ST_OK && failed)
        error_set(&doctor->outcome, ST_BAD_MODEL, "%d of the models cannot be loaded", failed);
    for (EACH_ENTRY(entry, &service->registry.table))
        if (outcome->status == ST_OK && entry->model) examine(doctor, entry->model);
    report->during = pressure_since(report->before, host_pressure(""));
    time_limit_stop(&doctor->limit);
    report->is_complete = doctor->outcome.status == ST_OK;
    print_report(doctor);
    *outcome = doctor->outcome;
}

static void dispose(struct doctor_report *report) {
    for (struct model_report *model; (model = report->models);) {
        report->models = model->next;
        buffer_free(&model->kernels);
        buffer_free(&model->input);
        free(model);
    }
    buffer_free(&report->openmp);
    buffer_free(&report->variables);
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
    TRY(check_image(options->shapes.image, settings->max_pixels, error));
    struct doctor doctor = {options, .last = &doctor.report.models};
    host_inspect("", &doctor.report.host);
    host_list_variables(&doctor.report.variables); /* before the engine adds its own */
    if (time_limit_start(&doctor.limit, settings->hang_timeout_s, error) != ST_OK)
        log_warning("saccade: doctor has no time limit: %s", error->message);
    enum status status = one_shot_run(settings, false, on_started, &doctor, error);
    time_limit_stop(&doctor.limit);
    dispose(&doctor.report);
    return status;
}
