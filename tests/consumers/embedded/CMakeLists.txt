cmake_minimum_required(VERSION 3.18)
project(embedded C)

include(FetchContent)
FetchContent_Declare(perch GIT_REPOSITORY ${PERCH_URL} GIT_TAG main)
FetchContent_MakeAvailable(perch)

add_executable(use-perch ../use_perch.c)
target_link_libraries(use-perch perch::perch)
