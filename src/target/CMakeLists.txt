# The tools link against an empty stand-in for libc. They then bind no symbol version, and load
# into any glibc, and into musl, which takes that name for its own.
add_library(stand-in-libc SHARED ${empty_source})
set_target_properties(stand-in-libc PROPERTIES NO_SONAME ON)
target_link_options(stand-in-libc PRIVATE -nostdlib -fno-sanitize=all LINKER:-soname,libc.so.6)

function(perch_add_tool name)
    add_library(perch-${name} MODULE common/tool.c ${ARGN})
    target_include_directories(perch-${name} PRIVATE ../wire/arch/${PERCH_ARCH})
    target_compile_options(perch-${name} PRIVATE ${in_target_options})
    target_link_options(perch-${name} PRIVATE -nostdlib -fno-sanitize=all -L${CMAKE_CURRENT_BINARY_DIR}
        LINKER:--no-as-needed,--build-id,-z,now,-z,relro,-z,nodelete)
    target_link_libraries(perch-${name} PRIVATE stand-in-libc)
    set_target_properties(perch-${name} PROPERTIES
        LIBRARY_OUTPUT_DIRECTORY ${PERCH_PRIVATE_BUILD} SKIP_BUILD_RPATH ON)
    install(TARGETS perch-${name} DESTINATION ${PERCH_PRIVATE_INSTALL})
endfunction()

set(hooking hooks/address_loads.c hooks/imports.c hooks/library.c arch/${PERCH_ARCH}/lookup.S)
perch_add_tool(trace trace/trace.c trace/trace_calls.c arch/${PERCH_ARCH}/stubs.S ${hooking})
perch_add_tool(heap heap/heap.c heap/heap_sampler.c common/sampling.c ${hooking})
perch_add_tool(cpu cpu/cpu.c common/sampling.c)

set_property(SOURCE trace/trace_calls.c PROPERTY COMPILE_OPTIONS -mgeneral-regs-only -ffreestanding)
