add_executable(forker forker.c)
target_compile_options(forker PRIVATE -fno-builtin)
