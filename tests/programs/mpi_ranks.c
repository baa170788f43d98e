/* Rank 1 is the straggler. Each rank prints its pid, and runs until the file argv[1] exists. */
#include <mpi.h>
#include <stdio.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    int rank, stop = 0;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    dprintf(STDOUT_FILENO, "rank %d is %d\n", rank, getpid());
    while (!stop) {
        usleep(rank == 1 ? 20000 : 1000);
        int seen = access(argv[1], F_OK) == 0;
        MPI_Allreduce(&seen, &stop, 1, MPI_INT, MPI_MAX, MPI_COMM_WORLD);
    }
    return MPI_Finalize();
}
