#include "collect/cpu_sampler.h"

#include "base/log.h"

static perch_error *start_perf(struct cpu_sampler *sampler, sample_handler *handle, void *context)
{
    struct perf_source *perf = must_have(malloc(sizeof *perf));
    *perf = (struct perf_source){.collector = sampler->collector,
                                 .rings = &sampler->settings->rings,
                                 .period_ns = sampler->collector->interval,
                                 .handle = handle,
                                 .context = context};
    perch_error *error = perf_source_start(perf);
    if (error)
        free(perf);
    else
        sampler->perf = perf;
    if (!error && !sampler->timer && !sampler->settings->rings.includes_kernel)
        sampler->settings->some_lack_kernel = true;
    return error;
}

static perch_error *start_timer(struct cpu_sampler *sampler, sample_handler *handle, void *context)
{
    sampler->collector->engine = "timer";
    sampler->timer = must_have(malloc(sizeof *sampler->timer));
    perch_error *error = timer_source_start(sampler->timer, sampler->collector, handle, context);
    if (error) {
        timer_source_release(sampler->timer);
        free(sampler->timer);
        sampler->timer = NULL;
    }
    return error;
}

static void take_if_untimed(void *context, struct raw_sample *sample)
{
    struct timer_source *timer = context;
    if (!timer_source_covers(timer, sample->tid, sample->time))
        timer->handle(timer->context, sample);
}

/* Only the tool can see Python's frames as they were at the moment of a sample. */
static perch_error *start_for_python(struct cpu_sampler *sampler, sample_handler *handle,
                                     void *context)
{
    perch_error *error = start_timer(sampler, handle, context);
    enum perch_code code = perch_error_code(error);
    sampler->perf_may_help = !error;
    /* Its children inherit perf's events, but no timer. */
    if (!error && (sampler->settings->rings.follows || sampler->collector->is_covered)) {
        sampler->perf_may_help = false;
        sampler->timer->has_help =
            error_discard(start_perf(sampler, take_if_untimed, sampler->timer));
    }
    if (!error || code == PERCH_ERROR_CANCELLED || code == PERCH_ERROR_EXITED ||
        code == PERCH_ERROR_EXECED)
        return error;
    collector_forgo_python(sampler->collector, perch_error_message(error));
    sampler->collector->engine = "perf";
    if (!error_discard(start_perf(sampler, handle, context)))
        return error;
    perch_error_free(error);
    return NULL;
}

perch_error *cpu_sampler_start(struct cpu_sampler *sampler, struct collector *collector,
                               struct cpu_settings *settings, sample_handler *handle, void *context)
{
    *sampler = (struct cpu_sampler){.collector = collector, .settings = settings};
    collector->interval = SECOND / settings->frequency;
    if (!settings->engine && collector_python_option(collector))
        return start_for_python(sampler, handle, context);
    if (!settings->engine || strcmp(settings->engine, "perf") == 0) {
        collector->engine = "perf";
        perch_error *error = start_perf(sampler, handle, context);
        if (!error || settings->engine)
            return error;
        log_line(PERCH_LOG_INFO, "process %d: %s", collector->pid, perch_error_message(error));
        perch_error_free(error);
    }
    return start_timer(sampler, handle, context);
}

/* Threads that block the signal, or end before they get a timer, are left to perf. */
static void get_help_from_perf(struct cpu_sampler *sampler)
{
    sampler->perf_may_help = false;
    sampler->timer->has_help = error_discard(start_perf(sampler, take_if_untimed, sampler->timer));
    if (sampler->perf)
        perf_source_open(sampler->perf);
}

void cpu_sampler_open(struct cpu_sampler *sampler)
{
    if (sampler->perf)
        perf_source_open(sampler->perf);
}

void cpu_sampler_close(struct cpu_sampler *sampler)
{
    if (sampler->perf)
        perf_source_close(sampler->perf);
}

static void count_drops(const struct cpu_sampler *sampler)
{
    sampler->collector->dropped =
        (sampler->perf ? perf_source_dropped(sampler->perf) : 0) +
        (sampler->timer ? ring_reader_dropped(&sampler->timer->reader) : 0);
}

uint64_t cpu_sampler_take(struct cpu_sampler *sampler)
{
    if (sampler->perf_may_help && sampler->timer->misses_threads && !sampler->collector->closed_at)
        get_help_from_perf(sampler);
    uint64_t delay = sampler->perf ? perf_source_take(sampler->perf) : DRAIN_INTERVAL;
    if (sampler->timer && timer_source_take(sampler->timer))
        delay = 0;
    count_drops(sampler);
    return delay;
}

void cpu_sampler_finish(struct cpu_sampler *sampler)
{
    if (sampler->perf)
        perf_source_finish(sampler->perf);
    if (sampler->timer)
        timer_source_finish(sampler->timer);
    if (sampler->timer && sampler->settings->some_lack_kernel)
        collector_note(sampler->collector,
                       "its time in the kernel is counted, unlike that of the processes that perf "
                       "sampled; --engine timer makes them comparable");
    count_drops(sampler);
}

void cpu_sampler_release(struct cpu_sampler *sampler)
{
    if (sampler->perf)
        perf_source_release(sampler->perf);
    if (sampler->timer)
        timer_source_release(sampler->timer);
    free(sampler->perf);
    free(sampler->timer);
}
