#include "collect/cpu.h"

#include "collect/missed_ticks.h"
#include "collect/unwinding.h"

struct cpu_collector {
    struct collector base;
    struct cpu_sampler sampler;
    struct missed_ticks missed;
};

static struct cpu_sampler *sampler_of(struct collector *collector)
{
    return &((struct cpu_collector *)collector)->sampler;
}

static struct lineage *lineage_of(const struct collector_setup *setup)
{
    return &((struct cpu_settings *)setup->settings)->lineage;
}

static perch_error *start(struct collector *collector)
{
    const char *engine = ((const struct cpu_settings *)collector->setup->settings)->engine;
    if (collector->is_covered && !collector->python.interpreter && !collector->python.note)
        return error_new(PERCH_ERROR_STATE, "perf samples process %d already", collector->pid);
    if (engine && strcmp(engine, "perf") == 0)
        collector_forgo_python(collector, "they take a tool, and --engine perf loads none");
    return cpu_sampler_start(sampler_of(collector), collector, collector->setup->settings,
                             collector_take_sample, collector);
}

static struct collector *find_predecessor(struct collector *collector)
{
    return sampler_of(collector)->perf ? lineage_row(lineage_of(collector->setup), collector->pid)
                                       : NULL;
}

static void open_window(struct collector *collector)
{
    cpu_sampler_open(sampler_of(collector));
}

static void close_window(struct collector *collector)
{
    cpu_sampler_close(sampler_of(collector));
}

static uint64_t take(struct collector *collector)
{
    struct cpu_collector *self = (struct cpu_collector *)collector;
    uint64_t delay = cpu_sampler_take(&self->sampler);
    if (self->sampler.timer)
        missed_ticks_check(&self->missed, self->sampler.timer);
    return delay;
}

static void finish(struct collector *collector)
{
    cpu_sampler_finish(sampler_of(collector));
}

static void release(struct collector *collector)
{
    cpu_sampler_release(sampler_of(collector));
}

/* What perf has reached by itself is started only for the sake of Python's frames. */
static enum response consider(const struct collector_setup *setup, const struct relative *relative)
{
    const char *engine = ((const struct cpu_settings *)setup->settings)->engine;
    bool only_perf = engine && strcmp(engine, "perf") == 0;
    if (!only_perf && !relative_has_settled(relative, UINT64_MAX))
        return RESPONSE_LATER;
    if (!lineage_covers(lineage_of(setup), relative->pid))
        return RESPONSE_START;
    return only_perf || setup->no_python ? RESPONSE_NONE : RESPONSE_ADD;
}

static uint64_t take_offspring(const struct collector_setup *setup)
{
    return lineage_take(lineage_of(setup));
}

static void close_offspring(const struct collector_setup *setup)
{
    lineage_close(lineage_of(setup));
}

static void retire_offspring(const struct collector_setup *setup)
{
    lineage_retire(lineage_of(setup));
}

const struct collector_kind cpu_kind = {.name = "cpu",
                                        .size = sizeof(struct cpu_collector),
                                        .unwinds = true,
                                        .start = start,
                                        .find_predecessor = find_predecessor,
                                        .open = open_window,
                                        .close = close_window,
                                        .take = take,
                                        .finish = finish,
                                        .release = release,
                                        .consider = consider,
                                        .take_offspring = take_offspring,
                                        .close_offspring = close_offspring,
                                        .retire_offspring = retire_offspring};
