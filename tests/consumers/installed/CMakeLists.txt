cmake_minimum_required(VERSION 3.18)
project(installed C CXX)

find_package(perch 1 REQUIRED)
add_executable(use-perch ../use_perch.c)
target_link_libraries(use-perch perch::perch)

find_package(rocprofiler-sdk-rocattach 1.0 REQUIRED)
add_executable(use-rocattach ../use_rocattach.cpp)
target_link_libraries(use-rocattach rocprofiler-sdk::rocprofiler-sdk-rocattach-shared-library
                      rocprofiler-sdk-rocattach::rocprofiler-sdk-rocattach)
