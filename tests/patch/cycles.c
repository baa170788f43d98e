/* patch-cycles PID TOOL COUNT: patches and restores all of a program's functions, over and over. */
#include "attach/attachment.h"
#include "patch/patterns.h"
#include "wire/trace.h"

#include <stdio.h>

static void must(perch_error *error)
{
    if (error) {
        fprintf(stderr, "%s\n", perch_error_message(error));
        perch_error_free(error);
        exit(1);
    }
}

static perch_attachment *attach(struct patcher *patcher, pid_t pid, const char *tool)
{
    AUTO_FREE char *areas = NULL;
    must(patcher_ask_for_areas(patcher, &areas));
    char slots[32];
    snprintf(slots, sizeof slots, "slots=%u", patcher->number_limit);
    const char *tool_options[] = {areas, slots, "scale=1", "patterns=nothing\n", NULL};
    struct perch_attach_options options = {.size = sizeof options, .tool_options = tool_options};
    struct attach_extras extras = {.stream_size = trace_view_of(NULL, 1, false).ring_at + MIB};
    perch_attachment *attachment;
    must(attach_tool(pid, tool, &options, &extras, &attachment));
    return attachment;
}

int main(int count, char **words)
{
    if (count != 4)
        return 2;
    static struct patcher patcher;
    static struct pattern_chooser chooser;
    pid_t pid = atoi(words[1]);
    pattern_chooser_init(&chooser, (const char *[]){"*@patched*", NULL});
    must(patcher_open(&patcher, pid, "trace"));
    patcher.numbers_slots = true;
    patcher_choose(&patcher, &chooser.base);
    perch_attachment *attachment = attach(&patcher, pid, words[2]);
    struct stream_head *head = attachment->stream;
    head->open = 1;
    for (long cycle = atol(words[3]); cycle > 0; cycle--) {
        must(
            patcher_apply(&patcher, head->patch_hook, attachment->channel.control->head.agent_tid));
        sleep_ns(50 * MICROSECOND);
        must(patcher_restore(&patcher));
        for (size_t i = 0; i < patcher.count; i++)
            patcher.patches[i].is_written = false;
    }
    printf("%zu %zu\n", patcher.written, patcher.restored);
    must(perch_detach(attachment));
    perch_attachment_free(attachment);
    pattern_chooser_free(&chooser);
    patcher_free(&patcher);
    return 0;
}
