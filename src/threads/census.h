/*
 * What only a look at the whole machine tells: the ends of sockets and pipes, and the threads of
 * other pid namespaces. Such a look is slow, so one census serves all targets, and is rarely
 * redone.
 */
#ifndef PERCH_THREADS_CENSUS_H
#define PERCH_THREADS_CENSUS_H

#include "base/table.h"

struct census {
    struct table next_survey;     /* by subject: the time before which it is not surveyed again */
    struct table sockets;         /* by inode: its text, and the inode of a Unix socket's peer */
    struct table listening_ports; /* of the network namespace that was surveyed last */
    struct table openers;         /* by the inode of a pipe or socket: two processes that have it */
    struct table threads;         /* by namespace and inner id: our id */
};

void census_free(struct census *census);

/* Runs `survey` unless that subject has had its share of our time. */
void census_survey(struct census *census, uint64_t subject,
                   void (*survey)(struct census *census, pid_t tid), pid_t tid);

/* The number of a thread's namespace of this kind, such as "net", or 0. */
uint64_t census_namespace(pid_t tid, const char *kind);

/* Our id for the thread that `viewer` knows as `inner_id`, and its process. 0 if there is none. */
pid_t census_thread(struct census *census, pid_t viewer, pid_t inner_id, pid_t *process);

enum { PIPE_READER = 1, PIPE_WRITER = 2 };

/* A process that has this pipe open in that role, or this socket (role 0). 0 if none is known. */
pid_t census_opener(struct census *census, uint64_t inode, int role, pid_t rather_not);

/* Such as "tcp peer 10.0.0.2:5432", or NULL. `viewer` is a thread that has the socket. */
const char *census_socket(struct census *census, pid_t viewer, uint64_t inode,
                          uint64_t *peer_inode);

/* Adds the sockets in the text of /proc/net/`protocol`, which it cuts into lines. */
void census_parse_sockets(struct census *census, const char *protocol, char *text);

#endif
