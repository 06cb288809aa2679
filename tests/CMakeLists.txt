add_executable(check_kernels kernels/checker.c kernels/reference.c)
target_link_libraries(check_kernels PRIVATE kernels Threads::Threads m)
