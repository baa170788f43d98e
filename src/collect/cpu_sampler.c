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
    return error;
}

perch_error *cpu_sampler_start(struct cpu_sampler *sampler, struct collector *collector,
                               struct cpu_settings *settings, sample_handler *handle, void *context)
{
    *sampler = (struct cpu_sampler){.collector = collector, .settings = settings};
    collector->interval = SECOND / settings->frequency;
    if (!settings->engine || strcmp(settings->engine, "perf") == 0) {
        collector->engine = "perf";
        perch_error *error = start_perf(sampler, handle, context);
        if (!error && !settings->rings.includes_kernel)
            settings->some_lack_kernel = true;
        if (!error || settings->engine)
            return error;
        log_line(PERCH_LOG_INFO, "process %d: %s", collector->pid, perch_error_message(error));
        perch_error_free(error);
    }
    collector->engine = "timer";
    sampler->timer = must_have(malloc(sizeof *sampler->timer));
    return timer_source_start(sampler->timer, collector, handle, context);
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
