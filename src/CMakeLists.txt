set(CMAKE_C_VISIBILITY_PRESET hidden)
include_directories(. ${PROJECT_SOURCE_DIR}/include)
set(arch session/arch/${PERCH_ARCH})

# Code that runs in a target must not lean on this machine's libc or compiler runtime.
set(in_target_options -O2 -fno-stack-protector -U_FORTIFY_SOURCE -fno-sanitize=all
    -fno-profile-arcs -fno-lto
    $<$<STREQUAL:${PERCH_ARCH},aarch64>:-ffixed-x18> # a program may keep its shadow stack there
    $<$<AND:$<C_COMPILER_ID:GNU>,$<STREQUAL:${PERCH_ARCH},aarch64>>:-mno-outline-atomics>)

perch_sources(agent_sources target/agent/*.c target/common/strings.c target/common/symbols.c)
add_executable(perch-agent ${agent_sources} ${arch}/trampoline.S)
target_include_directories(perch-agent PRIVATE target/arch/${PERCH_ARCH} wire/arch/${PERCH_ARCH})
target_compile_options(perch-agent PRIVATE ${in_target_options} -ffreestanding -fno-jump-tables
    -fno-asynchronous-unwind-tables)
target_link_options(perch-agent PRIVATE -nostdlib -static -no-pie -fno-sanitize=all
    LINKER:--build-id=none LINKER:-T,${CMAKE_CURRENT_SOURCE_DIR}/target/agent/agent.lds)
set_target_properties(perch-agent PROPERTIES
    LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/target/agent/agent.lds RUNTIME_OUTPUT_DIRECTORY .)
add_custom_command(OUTPUT agent.bin DEPENDS perch-agent
    COMMAND ${CMAKE_OBJCOPY} -O binary -j .text $<TARGET_FILE:perch-agent> agent.bin)

perch_sources(core_sources base/*.c process/*.c session/*.c ${arch}/*.[cS] attach/*.c attach/*/*.c)
list(FILTER core_sources EXCLUDE REGEX "/base/table\\.c$")
perch_embed(core_sources agent_image ${CMAKE_CURRENT_BINARY_DIR}/agent.bin)

# The library with its inside showing, for perch's own programs and tests.
add_library(perch-core STATIC ${core_sources})
target_compile_definitions(perch-core PRIVATE PERCH_VERSION="${PROJECT_VERSION}")
target_include_directories(perch-core PUBLIC . ${arch} ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(perch-core PUBLIC Threads::Threads)
if(PERCH_SANITIZE)
    target_compile_options(perch-core PUBLIC -fsanitize=address,undefined -fno-sanitize-recover=all)
    target_link_options(perch-core PUBLIC -fsanitize=address,undefined)
endif()
if(PERCH_FUZZ)
    target_compile_options(perch-core PUBLIC -fsanitize=fuzzer-no-link)
endif()

file(CONFIGURE OUTPUT empty.c CONTENT "typedef int nothing;\n")
set(empty_source ${CMAKE_CURRENT_BINARY_DIR}/empty.c)

add_library(libperch SHARED ${empty_source})
add_library(perch::perch ALIAS libperch)
perch_export_only(libperch libperch.map)
target_link_libraries(libperch PRIVATE
    -Wl,--whole-archive $<BUILD_INTERFACE:perch-core> -Wl,--no-whole-archive)
target_include_directories(libperch INTERFACE
    $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
set_target_properties(libperch PROPERTIES
    OUTPUT_NAME perch EXPORT_NAME perch VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

if(PERCH_BUILD_COMMANDS)
    # The table ends the process when memory runs out, which libperch must never do.
    add_library(perch-table STATIC base/table.c)
    target_link_libraries(perch-table PUBLIC perch-core)
    add_subdirectory(collect)
    add_subdirectory(cli)
    add_subdirectory(rocattach)
endif()
if(PERCH_BUILD_COMMANDS AND PERCH_BUILD_PROFILER)
    find_package(PkgConfig REQUIRED)
    foreach(folder target stacks patch threads recording diagnose report)
        add_subdirectory(${folder})
    endforeach()
endif()
