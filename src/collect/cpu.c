/* Counts CPU samples, from whichever engine can run. */
#include "collect/cpu.h"

#include "base/log.h"
#include "collect/perf_source.h"
#include "collect/stacks.h"
#include "collect/timer_source.h"

struct cpu_collector {
    struct collector base;
    struct perf_engine perf;
    struct timer_engine timer;
    struct stacks stacks;
};

static perch_error *start_perf(struct cpu_collector *cpu)
{
    struct maps maps;
    perch_error *error = perf_open(&cpu->perf, cpu->base.pid, cpu->base.interval);
    if (!error && !(error = error_as_refusal(maps_read(&maps, cpu->base.pid))))
        maps_free(&maps);
    if (error)
        perf_close(&cpu->perf);
    return error;
}

static perch_error *start(struct collector *collector)
{
    struct cpu_collector *cpu = (struct cpu_collector *)collector;
    const struct cpu_settings *settings = collector->setup->settings;
    const char *engine = settings->engine;
    collector->interval = SECOND / settings->frequency;
    bool use_timer = engine && strcmp(engine, "timer") == 0;
    perch_error *error = use_timer ? NULL : start_perf(cpu);
    if (error && !engine) {
        log_line(PERCH_LOG_INFO, "process %d: %s", collector->pid, perch_error_message(error));
        perch_error_free(error);
        use_timer = true;
    }
    if (use_timer)
        error = timer_open(&cpu->timer, collector);
    collector->engine = use_timer ? "timer" : "perf";
    if (!error)
        stacks_init(&cpu->stacks, collector);
    return error;
}

static void count(struct cpu_collector *cpu, pid_t tid, const struct snapshot *snapshot,
                  double periods)
{
    stacks_refresh(&cpu->stacks);
    size_t index = stacks_tally(&cpu->stacks, tid, snapshot);
    struct tally *tally = &cpu->stacks.tallies[index];
    tally->count += periods;
    tally->weight += periods * (double)cpu->base.interval;
    tally->changed = true;
}

static void take_perf_sample(void *context, pid_t tid, const struct snapshot *snapshot)
{
    count(context, collector_thread(context, tid, false), snapshot, 1);
}

static void take_timer_sample(void *context, const struct record *record,
                              const struct snapshot *snapshot)
{
    if (snapshot)
        count(context, collector_thread(context, record->tid, true), snapshot,
              (double)record->amount);
}

static bool drain(struct collector *collector)
{
    struct cpu_collector *cpu = (struct cpu_collector *)collector;
    if (!cpu->timer.stream) {
        perf_read(&cpu->perf, take_perf_sample, cpu);
        return false;
    }
    if (!collector->closed_at)
        timer_follow_threads(&cpu->timer);
    return ring_read(&cpu->timer.reader, take_timer_sample, cpu);
}

static void save(struct collector *collector, bool last)
{
    struct cpu_collector *cpu = (struct cpu_collector *)collector;
    struct timer_engine *timer = &cpu->timer;
    collector->dropped =
        timer->stream ? timer->stream->ring.dropped + timer->reader.corrupt : cpu->perf.lost;
    stacks_save(&cpu->stacks);
    if (last && timer->stream)
        timer_write_notes(timer);
    else if (last && !cpu->perf.includes_kernel)
        collector_note(collector,
                       "time in the kernel is not counted; that takes root, or --engine timer");
}

static void stop(struct collector *collector)
{
    perf_disable(&((struct cpu_collector *)collector)->perf);
}

static void release(struct collector *collector)
{
    struct cpu_collector *cpu = (struct cpu_collector *)collector;
    perf_close(&cpu->perf);
    timer_close(&cpu->timer);
    stacks_free(&cpu->stacks);
}

const struct collector_kind cpu_kind = {.name = "cpu",
                                        .size = sizeof(struct cpu_collector),
                                        .start = start,
                                        .copy = drain,
                                        .save = save,
                                        .close = stop,
                                        .release = release};
