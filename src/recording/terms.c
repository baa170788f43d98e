#include "recording/terms.h"

#include <string.h>

const char *const language_words[LANGUAGES] = {"native", "python", "jit", "kernel"};
const char *const state_words[STATES] = {NULL, "running", "ready", "waiting", "gil", "stopped"};
const char *const force_words[FORCES] = {NULL, "read", "stop", "load", "patch"};
const char *const end_words[ENDS] = {NULL, "exit", "exec"};

unsigned term_of(const char *const *words, size_t count, const char *word)
{
    for (unsigned i = 0; word && i < count; i++)
        if (words[i] && strcmp(words[i], word) == 0)
            return i;
    return 0;
}
