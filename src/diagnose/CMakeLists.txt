perch_sources(sources *.c rules/*.c)
add_library(perch-diagnose STATIC ${sources})
target_link_libraries(perch-diagnose PUBLIC perch-recording)
