#include "collect/cpu.h"

#include "collect/unwinding.h"

struct cpu_collector {
    struct collector base;
    struct cpu_sampler sampler;
};

static struct cpu_sampler *sampler_of(struct collector *collector)
{
    return &((struct cpu_collector *)collector)->sampler;
}

static perch_error *start(struct collector *collector)
{
    const char *engine = ((const struct cpu_settings *)collector->setup->settings)->engine;
    if (engine && strcmp(engine, "perf") == 0)
        collector_forgo_python(collector, "they take a tool, and --engine perf loads none");
    return cpu_sampler_start(sampler_of(collector), collector, collector->setup->settings,
                             collector_take_sample, collector);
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
    return cpu_sampler_take(sampler_of(collector));
}

static void finish(struct collector *collector)
{
    cpu_sampler_finish(sampler_of(collector));
}

static void release(struct collector *collector)
{
    cpu_sampler_release(sampler_of(collector));
}

const struct collector_kind cpu_kind = {.name = "cpu",
                                        .size = sizeof(struct cpu_collector),
                                        .unwinds = true,
                                        .start = start,
                                        .open = open_window,
                                        .close = close_window,
                                        .take = take,
                                        .finish = finish,
                                        .release = release};
