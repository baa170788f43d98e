file(RELATIVE_PATH private_from_bin ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR}/perch)

add_library(perch-cli STATIC arguments.c commands.c console.c course.c following.c
    options.c own_files.c targets.c)
target_compile_definitions(perch-cli PRIVATE PERCH_PRIVATE_FROM_BIN="${private_from_bin}")
target_link_libraries(perch-cli PUBLIC perch-run)

add_executable(perch main.c allow.c attach.c call.c check.c detach.c status.c)
target_link_libraries(perch PRIVATE perch-cli)
set_target_properties(perch PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
install(TARGETS perch)

if(PERCH_BUILD_PROFILER)
    add_executable(perch-profile profile_main.c keys.c live_file.c output_names.c outputs.c record.c second_source.c
        cpu.c
        heap.c
        diff.c
        report.c
        selecting.c
        stacks.c
        trace.c
        wall.c
        why.c)
    target_link_libraries(perch-profile PRIVATE perch-cli perch-collect perch-report)
    set_target_properties(perch-profile PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PERCH_PRIVATE_BUILD})
    install(TARGETS perch-profile DESTINATION ${PERCH_PRIVATE_INSTALL})
endif()
