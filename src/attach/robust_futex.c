#include "attach/robust_futex.h"

#include "base/wait.h"

#include <errno.h>
#include <linux/futex.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct {
    struct robust_list_head list;
    size_t count;
    pid_t process; /* a forked child has the list, but not the thread */
    pthread_t thread;
    _Atomic uint32_t tid, dismissed;
    int failure;
} owner;

static void *hold_list(void *unused)
{
    prctl(PR_SET_NAME, "perch-futex");
    owner.failure = syscall(SYS_set_robust_list, &owner.list, sizeof owner.list) ? errno : 0;
    atomic_store(&owner.tid, (uint32_t)gettid());
    futex_wake(&owner.tid);
    while (!atomic_load(&owner.dismissed))
        futex_wait(&owner.dismissed, 0, 0);
    return unused;
}

static void dismiss(void)
{
    atomic_store(&owner.dismissed, 1);
    futex_wake(&owner.dismissed);
    pthread_join(owner.thread, NULL);
}

static perch_error *start(void)
{
    owner.list.list.next = &owner.list.list;
    owner.list.futex_offset = (long)(page_size() + offsetof(struct control, head.owner));
    owner.count = 0;
    owner.tid = 0;
    owner.dismissed = 0;
    owner.process = getpid();
    perch_error *error = thread_start(&owner.thread, hold_list, NULL);
    while (!error && !atomic_load(&owner.tid))
        futex_wait(&owner.tid, 0, 0);
    if (error || !owner.failure)
        return error;
    dismiss();
    return error_system(owner.failure, "perch cannot set up a robust futex");
}

static struct robust_list *link_of(struct control *control)
{
    return (struct robust_list *)((char *)control - page_size());
}

perch_error *robust_futex_add(struct control *control)
{
    pthread_mutex_lock(&lock);
    perch_error *error = owner.count && owner.process == getpid() ? NULL : start();
    if (!error && owner.count == ROBUST_LIST_LIMIT)
        error = error_new(PERCH_ERROR_UNSUPPORTED,
                          "one perch can hold %d attachments; split the targets between several",
                          ROBUST_LIST_LIMIT);
    if (!error) {
        /* The kernel may walk the list at any instant, so each store leaves it whole. */
        link_of(control)->next = owner.list.list.next;
        __atomic_store_n(&owner.list.list.next, link_of(control), __ATOMIC_SEQ_CST);
        owner.count++;
        atomic_store(&control->head.owner, owner.tid | FUTEX_WAITERS);
    }
    pthread_mutex_unlock(&lock);
    return error;
}

void robust_futex_remove(struct control *control)
{
    pthread_mutex_lock(&lock);
    struct robust_list *head = &owner.list.list, *before = head, *link = link_of(control);
    while (before->next != link && before->next != head)
        before = before->next;
    if (before->next == link && owner.process == getpid()) {
        __atomic_store_n(&before->next, link->next, __ATOMIC_SEQ_CST);
        if (--owner.count == 0)
            dismiss();
    }
    pthread_mutex_unlock(&lock);
}
