#include "target/hooks/binding.h"

#include "target/hooks/scope_epoch.h"

#include <signal.h>
#include <sys/auxv.h>

enum { INLINE_SCOPES = 4, LINK_MAP_WORDS = 140 };

/* Which word of a link_map points to its scopes; 0 if predictions cannot be trusted. */
static size_t scopes_word;
static struct {
    uint64_t size, words[2];
} hardware;
static bool environment_is_plain;
static size_t permanent_count; /* the modules that the program started with; 0 until known */

/* How glibc's own link_map starts. */
struct named_map {
    struct link_map public;
    const struct named_map *self;
    long name_space;
    const struct asked_name {
        const char *text;
        const struct asked_name *next;
    } * names; /* the first lies just behind the map */
};

static bool has_known_start(const struct named_map *map)
{
    return map->self == map && (uintptr_t)map->names - (uintptr_t)map < libraries.page_size;
}

/*
 * The member is private, and moves between releases. But it has always followed a small array and
 * that array's length, and points to the array in a module as plain as this tool.
 */
static size_t find_scopes_word(void)
{
    const uintptr_t *words = tool_host->handle;
    for (size_t i = INLINE_SCOPES + 1; i < LINK_MAP_WORDS; i++)
        if (words[i - 1] == INLINE_SCOPES && words[i] == (uintptr_t)&words[i - 1 - INLINE_SCOPES])
            return i;
    return 0;
}

void binding_open(void)
{
    /* getenv would crash if the program changed its environment just then. */
    environment_is_plain = tool_number_option("plain-loader");
    hardware.size = sizeof hardware;
    hardware.words[0] = LIBC(getauxval)(AT_HWCAP);
    hardware.words[1] = LIBC(getauxval)(AT_HWCAP2);
    permanent_count = 0;
}

/* The file's name does not tell: the loader may have found another file under it, by a link. */
static bool answers_to(const struct library *library, const char *name)
{
    const struct named_map *map = (const struct named_map *)library->map;
    for (const struct asked_name *asked = map->names; asked; asked = asked->next)
        if (strcmp(asked->text, name) == 0)
            return true;
    return library_has_soname(library, name) || strcmp(library->path, name) == 0;
}

/* Of namesakes, the program has the first. Which one a later module has cannot be told. */
static struct library *find_needed(const char *name, bool by_program)
{
    /* The loader expands $ORIGIN here, but keeps it in a name that was given to dlopen. */
    for (const char *next = name; *next; next++)
        if (*next == '$')
            return NULL;
    struct library *found = NULL;
    for (size_t i = 1; i < libraries.count && !(found && by_program); i++) {
        struct library *library = &libraries.items[i];
        if (!library->present || !answers_to(library, name))
            continue;
        if (found)
            return NULL;
        found = library;
    }
    return found;
}

/* Returns whether it has marked one that comes earlier in the list. */
static bool mark_direct_dependencies(const struct library *library, bool by_program)
{
    bool any_earlier = false;
    const char *strings = dynamic_tables_of(library).strings;
    for (const ElfW(Dyn) *entry = library->dynamic; entry && entry->d_tag != DT_NULL; entry++) {
        struct library *other =
            entry->d_tag == DT_NEEDED ? find_needed(strings + entry->d_un.d_val, by_program) : NULL;
        if (!other)
            continue;
        any_earlier |= !other->is_dependency && other < library;
        other->is_dependency = true;
    }
    return any_earlier;
}

static void clear_dependencies(const struct library *root)
{
    for (size_t i = 0; i < libraries.count; i++)
        libraries.items[i].is_dependency = &libraries.items[i] == root;
}

/* Dependencies mostly come later in the list, so few rounds are needed. */
static void mark_programs_dependencies(void)
{
    clear_dependencies(&libraries.items[0]);
    for (bool again = true; again;) {
        again = false;
        for (size_t i = 0; i < libraries.count; i++)
            if (libraries.items[i].is_dependency)
                again |= mark_direct_dependencies(&libraries.items[i], true);
    }
}

static const struct scope *const *scopes_of(const struct library *library)
{
    return ((void *const *)library->map)[scopes_word];
}

/* What comes by dlopen gets a local scope. The loader itself has none at all. */
static bool has_only_global_scope(const struct library *library)
{
    const struct scope *const *scopes = library->map ? scopes_of(library) : NULL;
    return !scopes || !scopes[0] || !scopes[1] ||
           (!scopes[2] && dynamic_value(library, DT_FLAGS) & DF_SYMBOLIC);
}

/*
 * An auditor may send any call elsewhere. However it came, it has a namespace of its own, whose
 * modules the loader counts but does not list.
 */
static void study_program(void)
{
    const struct library *program = &libraries.items[0];
    bool audited = libraries.loads - libraries.unloads != libraries.count;
    bool is_plain = program->map && environment_is_plain && !audited;
    scopes_word = is_plain && has_known_start(tool_host->handle) ? find_scopes_word() : 0;
    permanent_count = 1;
    if (!scopes_word)
        return;
    mark_programs_dependencies();
    for (size_t i = 0; i < libraries.count; i++)
        if (libraries.items[i].is_dependency && has_only_global_scope(&libraries.items[i]))
            permanent_count = i + 1;
}

uint64_t binding_scope_check(const struct library *library)
{
    uint64_t check = 0;
    for (const struct scope *const *scope = scopes_of(library); *scope; scope++)
        for (unsigned i = 0; i < (*scope)->count; i++) {
            const struct library *member = libraries_at((*scope)->maps[i]->l_ld);
            check = spread_bits(check + 1, 64) ^ (member ? member->serial : 0);
        }
    return check;
}

static bool is_scope_of(const struct library *library, const struct scope *scope)
{
    return (uintptr_t)scope - (uintptr_t)library->map < LINK_MAP_WORDS * sizeof(uintptr_t);
}

/* A module that is newer than our list ends the search, since it might define anything. */
static void read_scope(struct binder *binder)
{
    for (size_t i = 0; i < libraries.count; i++)
        libraries.items[i].in_scope = false;
    struct library **next = &binder->scope;
    for (const struct scope *const *scope = scopes_of(binder->importer); *scope; scope++) {
        for (unsigned i = 0; i < (*scope)->count; i++) {
            struct library *library = libraries_at((*scope)->maps[i]->l_ld);
            if (!library)
                return;
            if (library->in_scope)
                continue;
            library->in_scope = true;
            library->tables = dynamic_tables_of(library);
            library->next_in_scope = NULL;
            *next = library;
            next = &library->next_in_scope;
        }
    }
}

/* The place alone does not tell: a filter moves the library that it stands for down the list. */
static bool is_permanent(const struct library *library)
{
    return library < libraries.items + permanent_count && has_only_global_scope(library);
}

/* A module that came with an RTLD_DEEPBIND plug-in searches that one's scope only while it is open.
 */
bool binding_may_change(const struct binder *binder)
{
    const struct library *importer = binder->importer;
    const struct scope *const *scope = scopes_of(importer);
    while (*scope && !importer->is_program && is_scope_of(importer, *scope))
        scope++;
    return !is_permanent(binder->definer) || (*scope && !is_scope_of(&libraries.items[0], *scope));
}

/* For any other definer the loader notes a dependency, by which it keeps it and orders destructors.
 */
static bool needs_no_note(struct binder *binder, const struct library *definer)
{
    if (definer == binder->importer || is_permanent(definer))
        return true;
    if (!binder->has_dependencies) {
        clear_dependencies(binder->importer);
        mark_direct_dependencies(binder->importer, false);
    }
    binder->has_dependencies = true;
    return definer->is_dependency;
}

/* A resolver may try out an instruction, and catch the signal. */
static void *ask_resolver(void *(*resolver)(uint64_t, const void *))
{
    /* aarch64's resolvers take the first word, with a bit that says that all follow. */
    const uint64_t has_second_argument = UINT64_C(1) << 62;
    tool_host->set_synchronous_signals(SIG_UNBLOCK);
    void *function = resolver(hardware.words[0] | has_second_argument, &hardware);
    tool_host->set_synchronous_signals(SIG_BLOCK);
    return function;
}

static void *address_of(const struct library *definer, const ElfW(Sym) * symbol)
{
    void *address = (void *)((symbol->st_shndx == SHN_ABS ? 0 : definer->bias) + symbol->st_value);
    return ELF64_ST_TYPE(symbol->st_info) == STT_GNU_IFUNC ? ask_resolver(address) : address;
}

void *binding_predict(struct binder *binder, const struct slot *slot)
{
    if (!permanent_count)
        study_program();
    if (!scopes_word || ELF64_ST_VISIBILITY(slot->symbol->st_other) != STV_DEFAULT)
        return NULL;
    if (!binder->has_scope) {
        binder->importer->tables = dynamic_tables_of(binder->importer);
        read_scope(binder);
    }
    binder->has_scope = true;
    const char *version = dynamic_version(&binder->importer->tables, slot->symbol);
    for (const struct library *library = binder->scope; library; library = library->next_in_scope) {
        const ElfW(Sym) *symbol = dynamic_find(&library->tables, slot->name, version);
        binder->definer = library;
        if (!symbol)
            continue;
        /* The loader has a table of its own for these. */
        bool is_unique = ELF64_ST_BIND(symbol->st_info) == STB_GNU_UNIQUE;
        return !is_unique && needs_no_note(binder, library) ? address_of(library, symbol) : NULL;
    }
    return NULL;
}
