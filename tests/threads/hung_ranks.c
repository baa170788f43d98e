/* Rank 2 never reaches the barrier. */
#include <mpi.h>
#include <stdio.h>
#include <unistd.h>

__attribute__((noinline)) static void wait_for_input(void)
{
    for (;;)
        pause();
}

int main(int argc, char **argv)
{
    int rank;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    dprintf(STDOUT_FILENO, "rank %d is %d\n", rank, getpid());
    if (rank == 2)
        wait_for_input();
    MPI_Barrier(MPI_COMM_WORLD);
    return MPI_Finalize();
}
