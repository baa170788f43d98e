perch_sources(sources *.c */*.c)
add_library(perch-collect STATIC ${sources})
target_link_libraries(perch-collect PUBLIC perch-recording perch-stacks)
