#include "process/process.h"

#include "base/wait.h"
#include "process/access.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/uio.h>

static size_t read_some(const struct space *space, uint64_t address, void *buffer, size_t length)
{
    const struct process *process = (const struct process *)space;
    struct iovec local = {buffer, length}, remote = {(void *)address, length};
    ssize_t got = process_vm_readv(process->tid, &local, 1, &remote, 1, 0);
    /* The thread may be gone, or our own sandbox may forbid the call. */
    if (got < 0 && errno != EFAULT && address <= INT64_MAX)
        got = pread(process->memory_fd, buffer, length, (off_t)address);
    return got < 0 ? 0 : (size_t)got;
}

static perch_error *identify(struct process *process)
{
    pid_t pid = process->pid;
    struct task_status status;
    struct task_stat stat;
    if (pid <= 0 || !procfs_status(pid, &status) || !procfs_stat(pid, &stat)) {
        if (pid > 0 && errno != ENOENT && errno != ESRCH)
            return error_system(errno, "cannot read /proc/%d", pid);
        return error_new(PERCH_ERROR_NO_PROCESS, "there is no process %d; check the pid with ps",
                         pid);
    }
    if (status.process == getpid())
        return error_new(PERCH_ERROR_ARGUMENT, "process %d is perch itself; name another process",
                         pid);
    if (status.process != pid)
        return error_new(PERCH_ERROR_ARGUMENT, "%d is a thread; name its process, %d", pid,
                         status.process);
    if (stat.kernel_thread)
        return error_new(PERCH_ERROR_UNSUPPORTED,
                         "process %d (%s) is a kernel thread, which runs no program", pid,
                         status.name);
    process->first_status = status;
    process->start_time = stat.start_time;
    process->tid = stat.exiting ? procfs_live_thread(pid) : pid;
    if (!process->tid)
        return error_new(PERCH_ERROR_NO_PROCESS,
                         "process %d (%s) is a zombie: it has already exited", pid, status.name);
    return NULL;
}

perch_error *process_identify(pid_t pid)
{
    return identify(&(struct process){.pid = pid});
}

/* In a 32-bit process's vector, each 64-bit word holds a type and, above it, a value. */
static bool parse_auxiliary(const char *bytes, size_t length, struct auxiliary *auxiliary)
{
    for (size_t at = 0; at + sizeof(Elf64_auxv_t) <= length; at += sizeof(Elf64_auxv_t)) {
        Elf64_auxv_t entry;
        memcpy(&entry, bytes + at, sizeof entry);
        if (entry.a_type > UINT32_MAX)
            return false;
        if (entry.a_type == AT_PHDR)
            auxiliary->program_headers = entry.a_un.a_val;
        else if (entry.a_type == AT_BASE)
            auxiliary->loader = entry.a_un.a_val;
        else if (entry.a_type == AT_SYSINFO_EHDR)
            auxiliary->vdso = entry.a_un.a_val;
        else if (entry.a_type == AT_ENTRY)
            auxiliary->entry = entry.a_un.a_val;
        else if (entry.a_type == AT_RANDOM)
            auxiliary->random = entry.a_un.a_val;
    }
    return true;
}

static perch_error *open_image(struct process *process)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/mem", process->tid);
    process->memory_fd = open(path, O_RDWR | O_CLOEXEC);
    if (process->memory_fd < 0 && (errno == EACCES || errno == EPERM))
        return access_explain_denial(process->pid, process->tid);
    if (process->memory_fd < 0)
        return error_system(errno, "cannot open %s", path);

    size_t length;
    AUTO_FREE char *vector = procfs_read(&length, "/proc/%d/auxv", process->tid);
    if (!vector)
        return error_system(errno, "cannot read /proc/%d/auxv", process->tid);
    if (!parse_auxiliary(vector, length, &process->auxiliary))
        return error_new(PERCH_ERROR_UNSUPPORTED,
                         "process %d is a 32-bit program; perch attaches to 64-bit programs only",
                         process->pid);
    /* An exec in progress has a new address space, but has not filled in the vector yet. */
    if (!process->auxiliary.entry)
        return error_new(PERCH_ERROR_EXECED, "process %d is in the middle of an exec; try again",
                         process->pid);
    return process_check(process);
}

perch_error *process_open(struct process *process, pid_t pid)
{
    perch_error *error = NULL;
    for (int attempt = 0; attempt < 100; attempt++) {
        perch_error_free(error);
        *process = (struct process){.space = {read_some}, .pid = pid, .memory_fd = -1};
        error = identify(process);
        if (!error)
            error = open_image(process);
        if (error)
            process_close(process);
        bool thread_left = perch_error_errno(error) == ESRCH || perch_error_errno(error) == ENOENT;
        if (perch_error_code(error) != PERCH_ERROR_EXECED && !thread_left)
            break;
        sleep_ns(MILLISECOND);
    }
    return error;
}

void process_close(struct process *process)
{
    close_variable(&process->memory_fd);
    process->memory_fd = -1;
}

perch_error *process_check(const struct process *process)
{
    /* The descriptor is tied to one address space, and reads as empty once that is gone. */
    char byte;
    if (pread(process->memory_fd, &byte, 1, 0) != 0)
        return NULL;
    struct task_stat stat;
    if (procfs_stat(process->pid, &stat) && stat.start_time == process->start_time && !stat.exiting)
        return error_new(PERCH_ERROR_EXECED,
                         "process %d replaced itself with another program (exec); attach again",
                         process->pid);
    return error_new(PERCH_ERROR_EXITED, "process %d has exited", process->pid);
}

perch_error *process_check_patiently(const struct process *process, uint64_t limit_ns)
{
    perch_error *error;
    for (uint64_t slept = 0; !(error = process_check(process)) && slept < limit_ns;
         slept += MILLISECOND)
        sleep_ns(MILLISECOND);
    return error;
}

perch_error *process_explain(const struct process *process, perch_error *error)
{
    return error ? error_first(process_check(process), error) : NULL;
}

static perch_error *bad_address(const struct process *process, const char *verb, uint64_t address)
{
    return process_explain(process, error_new(PERCH_ERROR_ADDRESS,
                                              "cannot %s address %#" PRIx64 " of process %d", verb,
                                              address, process->pid));
}

perch_error *process_read(const struct process *process, uint64_t address, void *buffer,
                          size_t length)
{
    for (size_t done = 0; done < length;) {
        char *to = (char *)buffer + done;
        ssize_t got = (ssize_t)read_some(&process->space, address + done, to, length - done);
        if (got == 0 && address + done <= INT64_MAX)
            got = pread(process->memory_fd, to, length - done, (off_t)(address + done));
        if (got <= 0)
            return bad_address(process, "read", address + done);
        done += (size_t)got;
    }
    return NULL;
}

/* process_vm_writev would be quicker, but after an exec it would write into the new program. */
perch_error *process_write(const struct process *process, uint64_t address, const void *buffer,
                           size_t length)
{
    for (size_t done = 0; done < length;) {
        ssize_t put = pwrite(process->memory_fd, (const char *)buffer + done, length - done,
                             (off_t)(address + done));
        if (put <= 0)
            return bad_address(process, "write", address + done);
        done += (size_t)put;
    }
    return NULL;
}
