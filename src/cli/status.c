#include "base/text.h"
#include "cli/commands.h"
#include "cli/console.h"
#include "cli/targets.h"

#include <inttypes.h>
#include <time.h>

struct listing {
    perch_attachment **attachments;
    size_t count;
    enum { IGNORE, AS_TEXT, AS_JSON } messages;
    size_t printed;
};

static const char *const states[] = {"attaching", "attached", "detaching"};
static const char *const levels[] = {"error", "warning", "info", "debug"};

static void print_message(void *context, enum perch_log_level level, const char *text)
{
    struct listing *listing = context;
    if (listing->messages == AS_TEXT)
        printf("    %s: %s\n", levels[level], text);
    if (listing->messages == AS_JSON) {
        printf("%s{\"level\": \"%s\", \"text\": ", listing->printed++ ? ", " : "", levels[level]);
        text_write_json(stdout, text);
        putchar('}');
    }
}

static perch_error *list_tools(const struct targets *targets, struct member *member)
{
    (void)targets;
    struct listing *listing = member->state = calloc(1, sizeof *listing);
    if (!listing)
        return error_no_memory();
    struct perch_attach_options options = {
        .size = sizeof options, .on_message = print_message, .context = listing};
    return perch_find_attachments(member->pid, &options, &listing->attachments, &listing->count);
}

static const char *format_time(int64_t unix_time, char text[32])
{
    struct tm parts;
    time_t time = unix_time;
    return localtime_r(&time, &parts) && strftime(text, 32, "%F %T", &parts) ? text : "?";
}

static void print_text(const struct targets *targets, const struct member *member)
{
    struct listing *listing = member->state;
    if (member->error)
        return;
    if (!listing->count)
        printf("%d: nothing is attached\n", member->pid);
    for (size_t i = 0; i < listing->count; i++) {
        const struct perch_attachment_info *info =
            perch_attachment_get_info(listing->attachments[i]);
        char since[32];
        printf("%d: %s %s%s%s since %s, by pid %d (uid %u)\n", member->pid, info->tool,
               states[info->state], info->rocm ? " through ROCm" : "",
               info->background ? " in the background" : "", format_time(info->since, since),
               info->attacher_pid, info->attacher_uid);
        listing->messages = info->background || targets->arguments->verbosity ? AS_TEXT : IGNORE;
        error_discard(perch_attachment_poll(listing->attachments[i]));
    }
}

static void print_json(const struct member *member)
{
    struct listing *listing = member->state;
    fputs(", \"tools\": [", stdout);
    for (size_t i = 0; i < listing->count; i++) {
        const struct perch_attachment_info *info =
            perch_attachment_get_info(listing->attachments[i]);
        printf("%s{\"tool\": ", i ? ", " : "");
        text_write_json(stdout, info->tool);
        printf(", \"state\": \"%s\", \"background\": %s, \"rocm\": %s, \"attacher_pid\": %d, "
               "\"attacher_uid\": %u, \"since\": %" PRId64 ", \"messages\": [",
               states[info->state], info->background ? "true" : "false",
               info->rocm ? "true" : "false", info->attacher_pid, info->attacher_uid, info->since);
        listing->messages = AS_JSON;
        listing->printed = 0;
        error_discard(perch_attachment_poll(listing->attachments[i]));
        fputs("]}", stdout);
    }
    putchar(']');
}

static void release(struct member *member)
{
    struct listing *listing = member->state;
    for (size_t i = 0; listing && i < listing->count; i++)
        perch_attachment_free(listing->attachments[i]);
    if (listing)
        free(listing->attachments);
}

static int run_status(const struct arguments *arguments)
{
    return targets_query(arguments, &(struct query){.step = list_tools,
                                                    .print = print_text,
                                                    .print_json = print_json,
                                                    .release = release});
}

const struct command status_command = {
    .run = run_status,
    .traits = TAKES_TARGETS | PRINTS_JSON,
    .details = "Shows a background tool's latest messages too, and with -v those of any tool.",
};
