set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)
add_compile_options(-O2)

add_library(empty SHARED empty.c)
target_include_directories(empty PRIVATE ${PROJECT_SOURCE_DIR}/include)
add_library(empty-register SHARED empty_register.c)
set_target_properties(empty-register PROPERTIES OUTPUT_NAME rocprofiler-register)
# perch checks that the tool can be loaded. This one is loaded already, as after a first attach.
add_library(empty-rocm-tool SHARED ${PROJECT_SOURCE_DIR}/tests/rocm/tool.c)
set_target_properties(empty-rocm-tool PROPERTIES OUTPUT_NAME rocprofiler-sdk-tool)
target_link_libraries(empty-register -Wl,--no-as-needed empty-rocm-tool)

add_executable(subject subject.c)
target_link_libraries(subject empty Threads::Threads ${CMAKE_DL_LIBS})
add_executable(driver driver.c)
target_link_libraries(driver libperch rocattach)
if(PERCH_SANITIZE)
    target_link_options(driver PRIVATE -fsanitize=address,undefined)
endif()
