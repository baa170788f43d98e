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
} keeper;

static void *keep(void *unused)
{
    prctl(PR_SET_NAME, "perch-keeper");
    keeper.failure = syscall(SYS_set_robust_list, &keeper.list, sizeof keeper.list) ? errno : 0;
    atomic_store(&keeper.tid, (uint32_t)gettid());
    futex_wake(&keeper.tid);
    while (!atomic_load(&keeper.dismissed))
        futex_wait(&keeper.dismissed, 0, 0);
    return unused;
}

static void dismiss(void)
{
    atomic_store(&keeper.dismissed, 1);
    futex_wake(&keeper.dismissed);
    pthread_join(keeper.thread, NULL);
}

static perch_error *start(void)
{
    keeper.list.list.next = &keeper.list.list;
    keeper.list.futex_offset = (long)(page_size() + offsetof(struct control, head.owner));
    keeper.count = 0;
    keeper.tid = 0;
    keeper.dismissed = 0;
    keeper.process = getpid();
    perch_error *error = thread_start(&keeper.thread, keep, NULL);
    while (!error && !atomic_load(&keeper.tid))
        futex_wait(&keeper.tid, 0, 0);
    if (error || !keeper.failure)
        return error;
    dismiss();
    return error_system(keeper.failure, "perch cannot set up a robust futex");
}

static struct robust_list *link_of(struct control *control)
{
    return (struct robust_list *)((char *)control - page_size());
}

perch_error *keeper_add(struct control *control)
{
    pthread_mutex_lock(&lock);
    perch_error *error = keeper.count && keeper.process == getpid() ? NULL : start();
    if (!error && keeper.count == ROBUST_LIST_LIMIT)
        error = error_new(PERCH_ERROR_UNSUPPORTED,
                          "one perch can hold %d attachments; split the targets between several",
                          ROBUST_LIST_LIMIT);
    if (!error) {
        /* The kernel may walk the list at any instant, so each store leaves it whole. */
        link_of(control)->next = keeper.list.list.next;
        __atomic_store_n(&keeper.list.list.next, link_of(control), __ATOMIC_SEQ_CST);
        keeper.count++;
        atomic_store(&control->head.owner, keeper.tid | FUTEX_WAITERS);
    }
    pthread_mutex_unlock(&lock);
    return error;
}

void keeper_remove(struct control *control)
{
    pthread_mutex_lock(&lock);
    struct robust_list *head = &keeper.list.list, *before = head, *link = link_of(control);
    while (before->next != link && before->next != head)
        before = before->next;
    if (before->next == link && keeper.process == getpid()) {
        __atomic_store_n(&before->next, link->next, __ATOMIC_SEQ_CST);
        if (--keeper.count == 0)
            dismiss();
    }
    pthread_mutex_unlock(&lock);
}
