/*
 * All that the attacher and the agent share.
 *
 * The agent is position-independent code without imports, which the attacher writes into the
 * target once. Each attachment then has one agent thread and one control block in shared memory.
 * A perch reuses only an agent that matches its own byte for byte, so only the part of the control
 * block that is marked as stable must stay the same between releases.
 */
#ifndef PERCH_WIRE_CONTROL_H
#define PERCH_WIRE_CONTROL_H

#include <perch/tool.h>

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

/* The name of the agent's threads, and of its mapping. */
#define AGENT_NAME "perch-agent"
#define CONTROL_NAME "perch-control"

enum { LIBC_PARTS = 3 };

/* The target's C library, as the attacher resolved it. */
struct agent_libc {
    const struct link_map *parts[LIBC_PARTS]; /* libc, libpthread and the loader; any may be NULL */
    long (*syscall)(long number, ...);
    int *(*errno_location)(void);
    int (*attr_init)(pthread_attr_t *attributes);
    int (*attr_setstacksize)(pthread_attr_t *attributes, size_t size);
    int (*attr_setdetachstate)(pthread_attr_t *attributes, int state);
    size_t (*least_stack)(const pthread_attr_t *attributes); /* only glibc has it */
    int (*create)(pthread_t *thread, const pthread_attr_t *attributes, void *(*start)(void *),
                  void *argument);
    int (*atfork)(void (*prepare)(void), void (*parent)(void), void (*child)(void), void *module);
    int (*set_jump)(void *buffer);
    void (*long_jump)(void *buffer, int value);
    void *(*dlopen)(const char *path, int flags);
    void *(*dlsym)(void *handle, const char *name);
    /* If NULL, the two above are glibc's private ones, which can load libdl. */
    char *(*dlerror)(void);
};

/* Starts the agent's image. agent.lds lays it out; the numbers are offsets into the image. */
struct agent_header {
    uint32_t start; /* int64_t start(size_t shared_size): a ticket's address, or a negative errno */
    uint32_t trampoline;
    uint32_t code_end;
    uint32_t data, data_end;
    uint32_t unused;
    struct agent_libc libc;
};

enum ticket_state { TICKET_PENDING, TICKET_READY, TICKET_FAILED };

/* How a new agent thread tells the attacher where their shared memory is. */
struct ticket {
    _Atomic uint32_t state;
    int32_t tid, fd, failure;
    uint64_t address, size;
};

/*
 * The agent sleeps on the owner word. It is a robust futex that holds the id of a thread of the
 * attacher, so that the kernel marks it when the attacher dies, or else one of these.
 */
enum {
    OWNER_NOBODY = 0x3fffffff,   /* in the background */
    OWNER_DETACH = 0x3ffffffe,   /* detach, and leave */
    OWNER_WATCHING = 0x3ffffffd, /* detach, and let the result be read before leaving */
    OWNER_DIED = 0x40000000,
};

enum phase { PHASE_NEW, PHASE_ATTACHING, PHASE_ATTACHED, PHASE_DETACHING, PHASE_DONE };

enum outcome {
    OUTCOME_SUCCESS,
    OUTCOME_UNWANTED, /* the attacher left before anything was loaded */
    OUTCOME_SYSTEM,   /* `value` is an errno */
    OUTCOME_NO_PROC,
    OUTCOME_LOAD_FAILED,
    OUTCOME_ATTACH_FAILED, /* `value` is the hook's result */
    OUTCOME_DETACH_FAILED,
    OUTCOME_FAULT,
};

enum request_kind { REQUEST_TOOL, REQUEST_LOAD, REQUEST_CALL, REQUEST_ROCM };

enum { MESSAGE_SLOTS = 128, MESSAGE_SIZE = 500, NAME_SIZE = 4096, TEXT_SIZE = 1024 };

struct message {
    _Atomic uint64_t number; /* counts from 1; 0 while being written */
    uint32_t level;
    char text[MESSAGE_SIZE];
};

#define CONTROL_MAGIC UINT64_C(0x6c74636863726570)
#define CONTROL_VERSION 1

/* Stable: any later perch reads this to list and detach a tool. */
struct control_head {
    uint64_t magic;
    uint32_t version, kind;
    _Atomic uint32_t owner, phase;
    _Atomic uint32_t events; /* counts changes; the attacher sleeps on it */
    uint32_t outcome;
    int64_t value;
    _Atomic uint64_t identity; /* of the tool; two attachments never share one */
    _Atomic uint64_t message_count;
    int64_t since;
    int32_t agent_tid, attacher_pid;
    uint32_t attacher_uid, unused;
};

/* Members named `..._at` are offsets from the start of the control block; 0 stands for none. */
struct request {
    /* A library: the file to load, its name if loaded already, or else a copy of its bytes. */
    uint64_t path_at, loaded_name_at, image_at, image_size;
    uint64_t options_at; /* KEY=VALUE strings, then an empty one */
    uint64_t stream_at;  /* the rest of the shared memory is the tool's */
    /* A function. */
    uint64_t function, detach_function, arguments[6];
    uint32_t offset_arguments; /* bit N: arguments[N] is an offset */
    uint32_t is_resolver;      /* `function` is an IFUNC's resolver, and takes this: */
    uint64_t hardware_capabilities;
    /* From the agent: where to send its thread if the function crashes. */
    uint64_t recovery_pc, recovery_sp, recovery_argument;
};

struct control {
    /* Stable. */
    struct control_head head;
    char tool[NAME_SIZE];
    char text[TEXT_SIZE]; /* explains the outcome */
    struct message messages[MESSAGE_SLOTS];
    /* Private to one release. */
    struct request request;
};

/* Where the tools that change import tables find each other. */
struct hook_registry {
    _Atomic uint32_t lock;
    const struct hooking_tool *_Atomic tools[16];
};

/* What a bundled tool's host really is. It is private to one release. */
struct agent_host {
    struct perch_tool_host public;
    /* Shared with the attacher. A tool that takes the mapping over sets `stream` to NULL. */
    void *stream;
    size_t stream_size;
    /* Set by the tool: `tick` runs on the agent's thread while it is attached. */
    void (*tick)(void);
    uint32_t tick_ms;
    void (*in_forked_child)(void);
    bool outlives_fork; /* so that function is wanted in a child's children too */
    /* Any thread gets a tick at once by setting `tick_now`, and waking the futex `agent_futex`. */
    _Atomic uint32_t tick_now;
    void *agent_futex;
    /* A child forked while another thread is in the loader would inherit its half-done work. */
    void (*hold_forks)(void);
    void (*allow_forks)(void);
    const _Atomic uint32_t *forks; /* how many are under way; hold_forks waits for them */
    /* The C library's own definition, whatever the program has put in its place, or NULL. */
    void *(*find_in_libc)(const char *name);
    void (*set_synchronous_signals)(int how); /* they are blocked during a tick */
    void *handle;                             /* the tool's, from dlopen */
    struct hook_registry *hook_registry;
};

#endif
