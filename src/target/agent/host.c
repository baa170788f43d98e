/* The list of tools, and the services of struct perch_tool_host. */
#include "target/agent/agent.h"

#include <sys/mman.h>

static struct tool *_Atomic tools;
static struct hook_registry hook_registry;

void control_notify(struct control *control)
{
    atomic_fetch_add(&control->head.events, 1);
    wake_all(&control->head.events);
}

/* A tool's thread may log while the attachment ends, so the control block counts its users. */
static struct control *use_control(struct tool *tool)
{
    atomic_fetch_add(&tool->users, 1);
    return atomic_load(&tool->control);
}

static const char *value_if_key(const char *option, const char *key)
{
    while (*key && *key == *option)
        key++, option++;
    return !*key && *option == '=' ? option + 1 : NULL;
}

static const char *host_option(const struct perch_tool_host *host, const char *key)
{
    struct tool *tool = (struct tool *)host;
    struct control *control = use_control(tool);
    const char *value = NULL;
    const char *option = control && key ? (char *)control + control->request.options_at : "";
    /* The last one counts, as on a command line. */
    for (; *option; option += text_length(option) + 1)
        if (value_if_key(option, key))
            value = value_if_key(option, key);
    atomic_fetch_sub(&tool->users, 1);
    return value;
}

static void host_log(const struct perch_tool_host *host, enum perch_log_level level,
                     const char *text)
{
    struct tool *tool = (struct tool *)host;
    struct control *control = use_control(tool);
    if (control && text) {
        uint64_t number = atomic_fetch_add(&control->head.message_count, 1) + 1;
        struct message *message = &control->messages[number % MESSAGE_SLOTS];
        atomic_store(&message->number, 0);
        message->level = level;
        message->text[0] = '\0';
        append_text(message->text, sizeof message->text, text);
        atomic_store(&message->number, number);
        if (level == PERCH_LOG_ERROR) {
            control->text[0] = '\0';
            append_text(control->text, MESSAGE_SIZE, text);
        }
        control_notify(control);
    }
    atomic_fetch_sub(&tool->users, 1);
}

struct tool *tool_find_or_add(uint64_t identity)
{
    for (struct tool *tool = tools; tool; tool = tool->next)
        if (tool->identity == identity)
            return tool;
    long address = SYSTEM_CALL(SYS_mmap, NULL, sizeof(struct tool), PROT_READ | PROT_WRITE,
                               MAP_PRIVATE | MAP_ANONYMOUS, -1);
    if (address < 0)
        return NULL;
    struct tool *tool = (struct tool *)address;
    tool->identity = identity;
    tool->host.public.size = sizeof tool->host.public;
    tool->host.public.option = host_option;
    tool->host.public.log = host_log;
    tool->host.hold_forks = gate_hold_forks;
    tool->host.allow_forks = gate_allow_forks;
    tool->host.forks = &gate_forks;
    tool->host.find_in_libc = find_in_libc;
    tool->host.set_synchronous_signals = set_synchronous_signals;
    tool->host.hook_registry = &hook_registry;
    while (!atomic_compare_exchange_weak(&tools, &tool->next, tool))
        continue;
    return tool;
}

void tool_connect(struct tool *tool, struct control *control, size_t shared_size)
{
    uint64_t stream_at = control->request.stream_at;
    tool->host.stream = stream_at ? (char *)control + stream_at : NULL;
    tool->host.stream_size = stream_at ? shared_size - stream_at : 0;
    tool->host.agent_futex = &control->head.owner;
    tool->host.tick = NULL;
    atomic_store(&tool->control, control);
}

void tool_disconnect(struct tool *tool)
{
    atomic_store(&tool->control, NULL);
    for (uint32_t users; (users = atomic_load(&tool->users));)
        await_change(&tool->users, users, 1);
}

void tools_forget_parent(void)
{
    hook_registry.lock = 0;
    for (struct tool *tool = tools; tool; tool = tool->next) {
        tool->users = 0;
        bool is_active = atomic_exchange(&tool->control, NULL) || tool->host.outlives_fork;
        if (is_active && tool->host.in_forked_child)
            tool->host.in_forked_child();
    }
}
