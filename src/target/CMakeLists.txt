# A tool imports nothing, not even from itself: the program can replace any function with a name.
function(perch_add_tool name)
    add_library(perch-${name} MODULE
        common/nursery.c common/stream_use.c common/strings.c common/system.c common/tool.c ${ARGN})
    target_include_directories(perch-${name} PRIVATE arch/${PERCH_ARCH} ../wire/arch/${PERCH_ARCH})
    # A forked child pays a fault for each page that it touches, so small variables lie together.
    target_compile_options(perch-${name} PRIVATE ${in_target_options} -ffreestanding -fdata-sections)
    target_link_options(perch-${name} PRIVATE -nostdlib -fno-sanitize=all
        LINKER:--build-id,-Bsymbolic,-z,now,-z,relro,-z,nodelete,--sort-section=alignment)
    perch_export_only(perch-${name} tool.map)
    set_target_properties(perch-${name} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PERCH_PRIVATE_BUILD})
    install(TARGETS perch-${name} DESTINATION ${PERCH_PRIVATE_INSTALL})
endfunction()

perch_sources(hooks hooks/*.c common/symbols.c arch/${PERCH_ARCH}/loader_stubs.S)
perch_sources(trace trace/*.c patch/*.c arch/${PERCH_ARCH}/stubs.S)
perch_sources(sampling common/marks.c common/sampling.c python/*.c)
perch_sources(heap heap/*.c patch/*.c arch/${PERCH_ARCH}/heap_stubs.S)
perch_sources(cpu cpu/*.c)
perch_add_tool(trace ${trace} ${hooks} ${sampling})
perch_add_tool(heap ${heap} ${hooks} ${sampling})
perch_add_tool(cpu ${cpu} ${sampling})

# What a traced call can reach must leave the vector registers, with their arguments, alone.
# The heap's sampler must leave the floating-point flags alone.
perch_sources(sources trace/*.c common/*.c python/*.c heap/sampler.c
    hooks/loader_*.c hooks/scope_epoch.c)
set_property(SOURCE ${sources} PROPERTY COMPILE_OPTIONS -mgeneral-regs-only)

# A sanitizer or a profiling allocator follows the frame pointers from inside the allocator.
perch_sources(sources heap/hooks.c heap/mappings.c heap/patched.c heap/python_hooks.c)
set_property(SOURCE ${sources} PROPERTY COMPILE_OPTIONS -fno-omit-frame-pointer)
