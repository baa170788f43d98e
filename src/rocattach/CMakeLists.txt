# The drop-ins, laid out like a ROCm prefix of their own, so that they never overwrite a real one.
set(ROCATTACH_MAJOR 1)
set(ROCATTACH_MINOR 4)
set(ROCATTACH_PATCH 2)
set(ROCATTACH_VERSION ${ROCATTACH_MAJOR}.${ROCATTACH_MINOR}.${ROCATTACH_PATCH})
set(package rocprofiler-sdk-rocattach)
set(built ${PERCH_PRIVATE_BUILD}/rocm)
set(installed ${PERCH_PRIVATE_INSTALL}/rocm)

configure_file(${PROJECT_SOURCE_DIR}/include/${package}/version.h.in
               ${built}/include/${package}/version.h @ONLY)

add_library(rocattach SHARED rocattach.c status.c bridge.c)
perch_export_only(rocattach rocattach.map)
target_compile_definitions(rocattach PRIVATE ROCATTACH_EXPORTS)
target_include_directories(rocattach PUBLIC
    $<BUILD_INTERFACE:${built}/include> $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
    $<INSTALL_INTERFACE:${installed}/include>)
target_link_libraries(rocattach PRIVATE $<BUILD_INTERFACE:perch-core>)
set_target_properties(rocattach PROPERTIES
    OUTPUT_NAME ${package} EXPORT_NAME ${package}-shared-library
    VERSION ${ROCATTACH_VERSION} SOVERSION ${ROCATTACH_MAJOR} LIBRARY_OUTPUT_DIRECTORY ${built}/lib)

add_library(rocprofv3-attach SHARED legacy.c bridge.c)
perch_export_only(rocprofv3-attach legacy.map)
target_link_libraries(rocprofv3-attach PRIVATE perch-core)
set_target_properties(rocprofv3-attach PROPERTIES
    SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY ${built}/lib/rocprofiler-sdk)

add_executable(rocprof-attach command.c command_settings.c)
target_include_directories(rocprof-attach PRIVATE ${built}/include)
target_link_libraries(rocprof-attach PRIVATE perch-core ${CMAKE_DL_LIBS})
set_target_properties(rocprof-attach PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${built}/bin)

configure_file(config.cmake.in ${package}-config.cmake @ONLY)
write_basic_package_version_file(${package}-config-version.cmake
    VERSION ${ROCATTACH_VERSION} COMPATIBILITY SameMajorVersion)

set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME rocattach)
install(TARGETS rocattach EXPORT ${package}-targets LIBRARY DESTINATION ${installed}/lib)
install(TARGETS rocprofv3-attach LIBRARY DESTINATION ${installed}/lib/rocprofiler-sdk)
install(TARGETS rocprof-attach RUNTIME DESTINATION ${installed}/bin)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/include/${package} ${built}/include/${package}
        DESTINATION ${installed}/include FILES_MATCHING PATTERN *.h)
install(EXPORT ${package}-targets NAMESPACE rocprofiler-sdk::
        DESTINATION ${installed}/lib/cmake/${package})
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/${package}-config.cmake
              ${CMAKE_CURRENT_BINARY_DIR}/${package}-config-version.cmake
        DESTINATION ${installed}/lib/cmake/${package})
