add_executable(forker forker.c)
target_compile_options(forker PRIVATE -fno-builtin)
target_link_libraries(forker ${CMAKE_DL_LIBS})
