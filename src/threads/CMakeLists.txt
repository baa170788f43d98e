perch_sources(sources *.c arch/${PERCH_ARCH}/*.c)
add_library(perch-threads STATIC ${sources})
target_link_libraries(perch-threads PUBLIC perch-stacks)
