/* The demangler gives only text, and format 1 holds only that, so names are cut down as text. */
#include "recording/name_skeleton.h"

#include "base/table.h"

#include <ctype.h>

enum { LONGEST_PATH = 56 };

/* The length of "operator<<" or the like at `at`, whose brackets are none; or 0. */
static size_t operator_length(const char *start, const char *at)
{
    static const char *const signs[] = {
        " new[]", " delete[]", "()", "[]", "<=>", "<<=", ">>=", "->*",
        "<<",     ">>",        "<=", ">=", "->",  "<",   ">",   " "};
    if (!starts_with(at, "operator") ||
        (at > start && (isalnum((unsigned char)at[-1]) || at[-1] == '_')))
        return 0;
    for (size_t i = 0; i < COUNT_OF(signs); i++)
        if (starts_with(at + strlen("operator"), signs[i]))
            return strlen("operator") + strlen(signs[i]);
    return 0;
}

/* What follows the bracket that closes the one at `at`, or the end of the text. */
static const char *skip_group(const char *at)
{
    const char *start = at;
    for (size_t depth = 0; *at;) {
        size_t whole = starts_with(at, "->") ? 2 : operator_length(start, at);
        if (!whole && strchr("<({[", *at))
            depth++;
        else if (!whole && strchr(">)}]", *at) && !--depth)
            return at + 1;
        at += whole ? whole : 1;
    }
    return at;
}

/* Rust's "<alloc::vec::Vec<T> as core::ops::Drop>" is known by its type, here "Vec". */
static char *put_rust_type(char *out, const char *at, const char *end)
{
    const char *first = NULL, *last = NULL;
    for (at++; at < end && !starts_with(at, " as ") && !(first && strchr("<>", *at)); at++) {
        if (!isalnum((unsigned char)*at) && *at != '_')
            continue;
        if (at != last)
            first = at;
        last = at + 1;
    }
    return first ? mempcpy(out, first, (size_t)(last - first)) : out;
}

/* "{lambda(int)#2}" loses its parameters. Others, such as "{{closure}}", stay. */
static char *put_braces(char *out, const char *at, const char *end)
{
    if (starts_with(at, "{lambda(")) {
        out = stpcpy(out, "{lambda");
        at = skip_group(at + strlen("{lambda"));
    }
    return at < end ? mempcpy(out, at, (size_t)(end - at)) : out;
}

static size_t noise_length(const char *at)
{
    static const char *const noise[] = {
        "(anonymous namespace)::", " const", " volatile", " &&", " &", "__cxx11::", "__1::"};
    for (size_t i = 0; i < COUNT_OF(noise); i++)
        if (starts_with(at, noise[i]) &&
            (*at != ' ' || !isalnum((unsigned char)at[strlen(noise[i])])))
            return strlen(noise[i]);
    return 0;
}

static void strip(const char *full, char *text)
{
    char *out = text;
    bool is_operator = false;
    for (const char *at = full; *at;) {
        size_t length = operator_length(full, at);
        if (length) {
            out = mempcpy(out, at, length);
            at += length;
            is_operator = true;
        } else if ((length = noise_length(at))) {
            at += length;
        } else if (strchr("<({[", *at)) {
            const char *end = skip_group(at);
            if (*at == '<' && at == full)
                out = put_rust_type(out, at, end);
            else if (*at == '{')
                out = put_braces(out, at, end);
            else if (out - text >= 2 && out[-1] == ':' && out[-2] == ':')
                out -= 2;
            at = end;
        } else if (*at == ' ' && !is_operator && at[1] != '[') {
            /* What came before was a return type. */
            out = text;
            at++;
        } else {
            *out++ = *at++;
        }
    }
    while (out > text && out[-1] == ' ')
        out--;
    *out = '\0';
}

/* A lambda or a call operator says nothing by itself, so the two scopes before it stay. */
static const char *drop_far_scopes(const char *text)
{
    const char *anonymous = strstr(text, "::{");
    if (!anonymous)
        anonymous = strstr(text, "::operator()");
    const char *end = anonymous ? anonymous : text + strlen(text);
    while (strlen(text) > LONGEST_PATH) {
        const char *next = strstr(text, "::"), *after = next ? strstr(next + 2, "::") : NULL;
        if (!after || after >= end)
            break;
        text = next + 2;
    }
    return text;
}

/* Nested lambdas make long chains, of which the first link is enough. */
static void drop_inner_lambdas(char *text)
{
    char *lambda = strstr(text, "::{lambda"), *end = lambda ? strchr(lambda, '}') : NULL;
    if (end && starts_with(end + 1, "::operator()"))
        end[1] = '\0';
}

char *name_skeleton(const char *full)
{
    AUTO_FREE char *text = must_have(calloc(strlen(full) + 1, 1));
    strip(full, text);
    drop_inner_lambdas(text);
    return must_have(strdup(*text ? drop_far_scopes(text) : full));
}
