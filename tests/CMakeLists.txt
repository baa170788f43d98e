enable_language(CXX)
set(CMAKE_CXX_STANDARD 17)
find_package(PkgConfig REQUIRED)
pkg_check_modules(cmocka REQUIRED IMPORTED_TARGET cmocka)

set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)
include_directories(. ${PROJECT_SOURCE_DIR}/include)
link_libraries(Threads::Threads)
add_compile_options(-O2 -g $<$<STREQUAL:${PERCH_ARCH},aarch64>:-mbranch-protection=standard>)

# ---- Targets and tools ----

set(scenario_files scenario.c waiting.c computing.c locking.c handlers.c surroundings.c
    arch/${PERCH_ARCH}/registers.S)
list(TRANSFORM scenario_files PREPEND ${CMAKE_CURRENT_SOURCE_DIR}/programs/)
add_library(scenario-objects OBJECT ${scenario_files})
foreach(name scenario scenario-static scenario-own-allocator)
    add_executable(${name} $<TARGET_OBJECTS:scenario-objects>)
    target_link_libraries(${name} m ${CMAKE_DL_LIBS})
endforeach()
target_sources(scenario-own-allocator PRIVATE programs/own_allocator.c)
target_link_options(scenario PRIVATE -rdynamic)
target_link_options(scenario-static PRIVATE -static LINKER:--no-warnings)

foreach(name probe probe-other probe-unresolved probe-hookless probe-dependent probe-origin)
    add_library(${name} MODULE programs/probe.c)
endforeach()
target_compile_definitions(probe-other PRIVATE GREETING="hello from another build")
target_compile_definitions(probe-unresolved PRIVATE UNRESOLVED)
target_compile_definitions(probe-hookless PRIVATE NO_HOOKS)
target_link_libraries(probe-dependent -Wl,--no-as-needed callee)
target_link_libraries(probe-origin -Wl,--no-as-needed callee)
set_target_properties(probe-dependent PROPERTIES SKIP_BUILD_RPATH ON)

add_library(callee SHARED programs/callee.c)
target_link_options(callee PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/programs/callee.map)
add_library(wrapper MODULE programs/wrapper.c)
add_library(starved MODULE programs/starved.c)
target_link_libraries(starved ${CMAKE_DL_LIBS})
add_library(plugin MODULE programs/plugin.c)
target_link_libraries(plugin callee)

function(add_caller name compile link)
    add_executable(${name} programs/caller.cpp)
    target_compile_options(${name} PRIVATE ${compile})
    target_link_options(${name} PRIVATE ${link})
    target_link_libraries(${name} callee ${CMAKE_DL_LIBS})
endfunction()
add_caller(caller-lazy "" LINKER:-z,lazy)
add_caller(caller-now "" LINKER:-z,now,-z,relro)
add_caller(caller-no-plt -fno-plt LINKER:-z,now,-z,relro)
add_caller(caller-no-pie -fno-pie -no-pie)

add_executable(workload programs/workload.cpp)
target_compile_options(workload PRIVATE -fomit-frame-pointer -fno-pie)
target_link_options(workload PRIVATE -no-pie)
target_link_libraries(workload ${CMAKE_DL_LIBS})

add_executable(cycles programs/cycles.c)
target_link_libraries(cycles perch-core)

add_library(rocprofiler-register SHARED rocm/register.c)
set_target_properties(rocprofiler-register PROPERTIES SOVERSION 0)
target_link_libraries(rocprofiler-register ${CMAKE_DL_LIBS})
add_library(rocm-tool MODULE rocm/tool.c)
add_executable(rocm-app rocm/app.c)
target_link_libraries(rocm-app rocprofiler-register)

add_library(example MODULE ${PROJECT_SOURCE_DIR}/examples/rss.c)

# The tests build these against an installation. Here they are only compiled, and so also linted.
add_library(consumers OBJECT consumers/use_perch.c consumers/use_rocattach.cpp)
target_link_libraries(consumers rocattach)

# Without one of these, the tests that need its program say so, and are skipped.
if(NOT CMAKE_CROSSCOMPILING)
    find_package(MPI QUIET COMPONENTS C)
    find_package(OpenCL QUIET)
    find_program(MUSL_GCC musl-gcc)
endif()
if(MPI_C_FOUND)
    add_executable(mpi-ranks programs/mpi_ranks.c)
    target_link_libraries(mpi-ranks MPI::MPI_C)
endif()
if(OpenCL_FOUND)
    add_executable(opencl programs/opencl.c)
    target_link_libraries(opencl OpenCL::OpenCL)
endif()
if(MUSL_GCC)
    set(musl ${MUSL_GCC} -O2 -D_GNU_SOURCE -I${PROJECT_SOURCE_DIR}/include
        -idirafter ${CMAKE_SYSROOT}/usr/include
        -idirafter ${CMAKE_SYSROOT}/usr/include/${CMAKE_LIBRARY_ARCHITECTURE})
    add_custom_command(OUTPUT scenario-musl libprobe-musl.so DEPENDS ${scenario_files} programs/probe.c
        COMMAND ${musl} -o scenario-musl ${scenario_files}
        COMMAND ${musl} -shared -fPIC -o libprobe-musl.so ${CMAKE_CURRENT_SOURCE_DIR}/programs/probe.c)
    add_custom_target(musl-programs ALL DEPENDS scenario-musl libprobe-musl.so)
endif()

# ---- Tests ----

# A cmocka program, from a source file and the libraries that it tests.
function(perch_add_unit_test name source)
    add_executable(${name}-test ${source})
    target_link_libraries(${name}-test ${ARGN} PkgConfig::cmocka)
    add_test(NAME ${name} COMMAND ${name}-test ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
    # ctest would show a skip as a pass.
    set_tests_properties(${name} PROPERTIES FAIL_REGULAR_EXPRESSION "SKIPPED")
endfunction()

# A parser's harness: for libFuzzer, or else a test that replays and mutates its corpus.
function(perch_add_fuzzer name source corpus_folder)
    add_executable(fuzz-${name} ${source})
    target_link_libraries(fuzz-${name} ${ARGN})
    if(PERCH_FUZZ)
        target_link_options(fuzz-${name} PRIVATE -fsanitize=fuzzer)
        set(found ${CMAKE_CURRENT_BINARY_DIR}/found-${name})
        add_custom_target(run-fuzz-${name} COMMAND mkdir -p ${found}
            COMMAND fuzz-${name} -max_total_time=$$FUZZ_SECONDS -timeout=10 ${found}
                    ${CMAKE_CURRENT_SOURCE_DIR}/${corpus_folder})
        add_dependencies(run-fuzzers run-fuzz-${name})
    else()
        target_sources(fuzz-${name} PRIVATE ${PROJECT_SOURCE_DIR}/tests/fuzz/replay.c)
        perch_sources(inputs ${corpus_folder}/*)
        add_test(NAME fuzz-${name} COMMAND fuzz-${name} ${inputs})
    endif()
endfunction()
add_custom_target(run-fuzzers)

perch_add_unit_test(session api/session_test.c perch-core)
perch_add_unit_test(unit api/unit_test.c perch-table)
perch_add_fuzzer(parsers fuzz/parsers.c fuzz/corpus perch-table)

# Each folder builds the programs that only its own tests use.
perch_sources(folders */CMakeLists.txt)
foreach(file ${folders})
    get_filename_component(folder ${file} DIRECTORY)
    add_subdirectory(${folder})
endforeach()

# These are for those who run ctest themselves. The Makefile calls pytest, which shows the skips.
find_program(PERCH_PYTEST NAMES pytest-3 pytest)
perch_sources(suites */test_*.py)
foreach(suite ${suites})
    string(REGEX REPLACE ".*/test_(.*)\\.py" "\\1" name ${suite})
    add_test(NAME ${name} COMMAND ${PERCH_PYTEST} ${suite})
    set_tests_properties(${name} PROPERTIES LABELS pytest
        ENVIRONMENT "PERCH_BUILD=${PROJECT_BINARY_DIR};PYTHONDONTWRITEBYTECODE=1" TIMEOUT 900)
endforeach()
