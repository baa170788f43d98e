/* Runs a seccomp filter on a system call whose arguments are known only in part. */
#ifndef PERCH_PROCESS_BPF_H
#define PERCH_PROCESS_BPF_H

#include <linux/filter.h>
#include <stddef.h>
#include <stdint.h>

struct bpf_call {
    uint32_t architecture; /* AUDIT_ARCH_ */
    long number;
    uint64_t arguments[6];
    unsigned known; /* bit N: arguments[N] is known */
};

/* The harshest SECCOMP_RET_ value that any unknown could bring. A malformed filter kills. */
uint32_t bpf_worst_action(const struct sock_filter *filter, size_t length,
                          const struct bpf_call *call);

/* The one of two SECCOMP_RET_ values that the kernel would act on. */
uint32_t bpf_harsher(uint32_t a, uint32_t b);

#endif
