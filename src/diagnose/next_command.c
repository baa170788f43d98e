/* The command that leads from a finding to its evidence. */
#include "base/text.h"
#include "diagnose/rules.h"

#include <ctype.h>
#include <inttypes.h>

/* Adds whole words, once, and only while there is room. */
static void add_words(char *text, size_t size, const char *before, const char *option, int64_t id)
{
    char words[48];
    size_t used = strlen(text);
    size_t length = (size_t)snprintf(words, sizeof words, "%s %" PRId64, option, id);
    for (const char *at = text; (at = strstr(at, words)); at += length)
        if (!at[length] || at[length] == ' ')
            return;
    if (used + strlen(before) + length + 2 <= size)
        snprintf(text + used, size - used, "%s%s%s", used ? "" : before, used || *before ? " " : "",
                 words);
}

void finding_select_thread(struct finding *finding, const struct profile_row *row)
{
    add_words(finding->selection, sizeof finding->selection, "", "--thread", row->tid);
}

void finding_select(struct finding *finding, const struct evidence *evidence,
                    const struct thread_facts *thread)
{
    const struct process_row *process = thread->process;
    finding_involve(finding, process);
    if (thread->is_main && process->rank >= 0)
        add_words(finding->selection, sizeof finding->selection, "", "--rank", process->rank);
    else if (thread->is_main && evidence->process_index.count > 1)
        add_words(finding->selection, sizeof finding->selection, "", "--pid", process->pid);
    else
        finding_select_thread(finding, thread->rows);
}

void finding_offer(struct finding *finding, const char *command, const struct process_row *process)
{
    if (process->end == END_NONE)
        add_words(finding->command, sizeof finding->command, command, "-p", process->pid);
}

static void print_for_shell(FILE *file, const char *word)
{
    bool is_plain = true;
    for (const char *c = word; *c; c++)
        is_plain &= isalnum((unsigned char)*c) || strchr("%+,-./:=@_", *c);
    fputs(is_plain ? "" : "'", file);
    for (; *word; word++) {
        if (*word == '\'')
            fputs("'\\'", file);
        putc(*word, file);
    }
    fputs(is_plain ? "" : "'", file);
}

char *finding_next_command(const struct finding *finding, const char *recording)
{
    char *text = NULL;
    size_t size;
    FILE *file = must_have(open_memstream(&text, &size));
    if (*finding->command) {
        fprintf(file, "perch %s", finding->command);
    } else {
        fputs("perch report ", file);
        print_for_shell(file, recording);
        fprintf(file, "%s%s", *finding->selection ? " " : "", finding->selection);
    }
    fclose(file);
    return text_clean(must_have(text));
}
