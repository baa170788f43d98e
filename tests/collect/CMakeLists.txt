perch_add_fuzzer(ring fuzz_ring.c seeds/ring perch-collect)
perch_add_unit_test(run-loop run_loop_test.c perch-run)
perch_add_unit_test(perf-records perf_records_test.c perch-collect)

add_library(lesser-perf MODULE lesser_perf.c)
target_link_libraries(lesser-perf ${CMAKE_DL_LIBS})
add_executable(plugin-host plugin_host.c)
target_link_libraries(plugin-host ${CMAKE_DL_LIBS})
foreach(colour red blue)
    add_library(plugin-${colour} MODULE coloured_plugin.c)
    target_compile_definitions(plugin-${colour} PRIVATE COLOUR=${colour})
endforeach()
set_target_properties(lesser-perf plugin-red plugin-blue PROPERTIES
    LIBRARY_OUTPUT_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
