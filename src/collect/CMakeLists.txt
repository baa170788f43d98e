# `perch attach` uses the run loop too, so it needs none of the profiler's libraries.
add_library(perch-run STATIC run.c)
target_link_libraries(perch-run PUBLIC perch-core)

if(PERCH_BUILD_PROFILER)
    perch_sources(sources *.c */*.c)
    list(FILTER sources EXCLUDE REGEX "/collect/run\\.c$")
    add_library(perch-collect STATIC ${sources})
    target_link_libraries(perch-collect PUBLIC perch-run perch-patch perch-diagnose perch-threads)
endif()
