! An MPI job whose rank 1 has the fault that the argument names, if any.
program solver
    use mpi
    implicit none
    interface
        subroutine usleep(microseconds) bind(c)
            integer, value :: microseconds
        end subroutine
    end interface
    integer :: rank, failure, total
    character(16) :: fault
    call get_command_argument(1, fault)
    call mpi_init(failure)
    call mpi_comm_rank(MPI_COMM_WORLD, rank, failure)
    print '(a)', 'done'
    flush(6)
    do
        call relax(5000000)
        if (rank == 1 .and. fault == 'straggler') call refine_mesh()
        if (rank == 1 .and. fault == 'hang') call read_restart()
        call mpi_allreduce(rank, total, 1, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, failure)
    end do
contains
    subroutine relax(rounds)
        integer :: rounds, i
        real, volatile :: x
        do i = 1, rounds
            x = real(i)
        end do
    end subroutine

    subroutine refine_mesh()
        call usleep(80000)
    end subroutine

    subroutine read_restart()
        call usleep(2000000000)
    end subroutine
end program
