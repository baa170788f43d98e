# `perch attach` uses the run loop too, so it needs none of the profiler's libraries.
add_library(perch-run STATIC births.c family.c perf_rings.c run.c)
target_include_directories(perch-run PUBLIC ../wire/arch/${PERCH_ARCH})
target_link_libraries(perch-run PUBLIC perch-table)

if(PERCH_BUILD_PROFILER)
    perch_sources(sources *.c */*.c)
    list(FILTER sources EXCLUDE REGEX "/collect/(births|family|perf_rings|run)\\.c$")
    add_library(perch-collect STATIC ${sources})
    target_link_libraries(perch-collect PUBLIC perch-run perch-patch perch-diagnose perch-threads)
endif()
