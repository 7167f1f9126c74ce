! gfortran's handler prints a backtrace, and raises the signal again.
program unallocated
  real, allocatable :: field(:)
  allocate(field(10))
  deallocate(field)
  field(command_argument_count() + 3) = 1 ! WRITTEN
  print *, field(3)
end program
