#include "attach/guard.h"

#include "session/tracer.h"

struct guard {
    struct tracer tracer;
    struct channel *channel;
    struct wait *wait;
    perch_error *fault;
};

static perch_error *take_stop(struct guard *guard)
{
    struct tracee *tracee = &guard->tracer.tracee;
    struct request request = guard->channel->control->request;
    siginfo_t info;
    perch_error *error = NULL;
    if (request.recovery_pc && !guard->fault && tracee_has_faulted(tracee, &info)) {
        struct user_regs_struct registers = tracee->registers;
        arch_prepare_jump(&registers, request.recovery_pc, request.recovery_sp - ARCH_CALL_PUSH,
                          request.recovery_argument);
        error = tracee_set_registers(tracee, &registers);
        tracee->signal = 0;
        guard->fault = tracee_fault_error(&info);
    }
    tracee_pass(tracee);
    return error;
}

static bool has_returned(const struct guard *guard)
{
    return atomic_load(&guard->channel->control->head.phase) >= PHASE_ATTACHED;
}

static perch_error *guard_job(void *argument)
{
    struct guard *guard = argument;
    struct tracee *tracee = &guard->tracer.tracee;
    pid_t tracer;
    perch_error *error =
        tracee_seize(tracee, guard->channel->process, guard->channel->agent_tid, &tracer);
    if (!error)
        error = channel_submit(guard->channel);
    while (!error && !has_returned(guard)) {
        error = tracee_wait(tracee, guard->wait, MIN(wait_elapsed(guard->wait) / 8, SECOND / 10));
        if (!error && tracee->state != TRACEE_RUNNING)
            error = take_stop(guard);
    }
    tracee_release(tracee, guard->wait->timeouts);
    /*
     * If the function has returned, errors from tracing do not matter: the agent's thread exits
     * after a failed call.
     */
    if (!has_returned(guard))
        return error;
    perch_error_free(error);
    return NULL;
}

perch_error *guard_submit(struct channel *channel, struct wait *wait)
{
    struct guard guard = {.channel = channel, .wait = wait};
    perch_error *error = tracer_run(&guard.tracer, guard_job, &guard);
    return error_first(guard.fault, error);
}
