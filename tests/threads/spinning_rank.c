/* A stand-in for a rank of a hung job, for machines without MPI. Rank 2 is the odd one. */
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <unistd.h>

#define KEPT __attribute__((noinline, used))

static volatile int arrived;

KEPT static void poll_network(void)
{
    sched_yield();
    arrived = 0;
}

KEPT static void back_off(void)
{
    usleep(1000000);
    arrived = 0;
}

KEPT static void MPI_Barrier(long rank)
{
    while (!arrived)
        if (rank % 4)
            back_off();
        else
            poll_network();
}

KEPT static void wait_for_input(void)
{
    while (!arrived)
        pause();
}

int main(void)
{
    const char *text = getenv("OMPI_COMM_WORLD_RANK");
    long rank = text ? strtol(text, NULL, 10) : 0;
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    dprintf(STDOUT_FILENO, "done\n");
    if (rank == 2)
        wait_for_input();
    MPI_Barrier(rank);
    return arrived;
}
