pkg_check_modules(elfutils REQUIRED IMPORTED_TARGET GLOBAL libdw libelf)
find_library(PERCH_IBERTY iberty REQUIRED)

perch_sources(sources *.c */*.c)
# The walker of Python's frames is the one that the tools have.
foreach(part lines strings walker)
    list(APPEND sources ../target/python/${part}.c)
endforeach()
add_library(perch-stacks STATIC ${sources})
target_include_directories(perch-stacks PUBLIC ../wire/arch/${PERCH_ARCH}
    PRIVATE arch/${PERCH_ARCH})
target_link_libraries(perch-stacks PUBLIC perch-table PkgConfig::elfutils ${PERCH_IBERTY} m)
