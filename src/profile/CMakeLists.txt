find_package(PkgConfig REQUIRED)
pkg_check_modules(profile_libraries REQUIRED IMPORTED_TARGET libdw libelf sqlite3 zlib libprotobuf-c)
find_library(PERCH_IBERTY iberty REQUIRED)
find_program(PERCH_PROTOC protoc-c REQUIRED)

add_custom_command(OUTPUT pprof.pb-c.c pprof.pb-c.h DEPENDS pprof.proto
    COMMAND ${PERCH_PROTOC} --c_out=. --proto_path=${CMAKE_CURRENT_SOURCE_DIR} pprof.proto)

set(sources
    call_tree.c catalog.c collect_cpu.c collect_heap.c collect_trace.c collector.c demangle.c
    jit_map.c merge.c objects.c output.c perf_engine.c recording.c report_csv.c report_folded.c
    report_html.c report_pprof.c report_text.c report_text_calls.c report_text_stacks.c
    report_trace_events.c ring_reader.c stacks.c summary.c symbols.c table.c timer_engine.c unwind.c
    pprof.pb-c.c)
perch_embed(sources recording_schema ${CMAKE_CURRENT_SOURCE_DIR}/schema.sql)
perch_embed(sources page_style ${CMAKE_CURRENT_SOURCE_DIR}/page.css)
perch_embed(sources page_script ${CMAKE_CURRENT_SOURCE_DIR}/page.js)

add_library(perch-profile-layer STATIC ${sources})
target_include_directories(perch-profile-layer
    PUBLIC ../tools/arch/${PERCH_ARCH} PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(perch-profile-layer PUBLIC perch-core PkgConfig::profile_libraries ${PERCH_IBERTY} m)
