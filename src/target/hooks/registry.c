#include "target/hooks/registry.h"

bool registry_join(const struct hooking_tool *tool)
{
    struct hook_registry *registry = tool_host->hook_registry;
    for (size_t i = 0; i < COUNT_OF(registry->tools); i++) {
        const struct hooking_tool *holder = NULL;
        if (atomic_compare_exchange_strong(&registry->tools[i], &holder, tool) || holder == tool)
            return true;
    }
    return false;
}

const struct hooking_tool *registry_next(size_t *cursor)
{
    struct hook_registry *registry = tool_host->hook_registry;
    while (*cursor < COUNT_OF(registry->tools)) {
        const struct hooking_tool *tool = registry->tools[(*cursor)++];
        if (tool && tool->layout == HOOKING_TOOL_LAYOUT)
            return tool;
    }
    return NULL;
}

bool registry_has_patches(void)
{
    const struct hooking_tool *tool;
    for (size_t cursor = 0; (tool = registry_next(&cursor));)
        if (tool->active && tool->has_patches)
            return true;
    return false;
}
