cmake_minimum_required(VERSION 3.18)
project(perch VERSION 1.1.0 LANGUAGES C ASM
        DESCRIPTION "Attach a profiler or another tool to a running process, and let go again")

# Inside another project, only libperch is built, and it needs nothing but libc.
string(COMPARE EQUAL "${CMAKE_SOURCE_DIR}" "${PROJECT_SOURCE_DIR}" top_level)
option(PERCH_BUILD_COMMANDS "Build the perch command, its tools and the rocattach drop-ins" ${top_level})
option(PERCH_BUILD_PROFILER "Build the commands that record and report, which need elfutils, SQLite and Zydis" ${top_level})
option(PERCH_BUILD_TESTS "Build the tests and benchmarks" OFF)
option(PERCH_WERROR "Treat warnings as errors" OFF)
option(PERCH_SANITIZE "Build the attacher's side with ASan and UBSan" OFF)
option(PERCH_FUZZ "Link the parsers' harness with libFuzzer" OFF)

if(top_level AND NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "" FORCE)
endif()
if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|aarch64)$" AND CMAKE_SYSTEM_NAME STREQUAL Linux)
    set(PERCH_ARCH ${CMAKE_SYSTEM_PROCESSOR})
else()
    message(FATAL_ERROR "perch runs on Linux, on x86-64 and aarch64")
endif()

set(CMAKE_INSTALL_LIBDIR lib CACHE PATH "Where libraries go, under the prefix")
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)
include(cmake/Helpers.cmake)
find_package(Threads REQUIRED)

set(PERCH_PRIVATE_BUILD ${PROJECT_BINARY_DIR}/lib/perch)
set(PERCH_PRIVATE_INSTALL ${CMAKE_INSTALL_LIBDIR}/perch)

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_EXTENSIONS ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
add_compile_definitions(_GNU_SOURCE)
add_compile_options(-Wall -Wextra -Wshadow -Wvla -Wformat=2 -Wno-format-nonliteral
                    -ffile-prefix-map=${PROJECT_SOURCE_DIR}/= $<$<BOOL:${PERCH_WERROR}>:-Werror>)

add_subdirectory(src)
if(PERCH_BUILD_TESTS)
    enable_testing()
    add_subdirectory(tests)
    add_subdirectory(bench)
endif()
if(top_level)
    include(cmake/Install.cmake)
endif()
