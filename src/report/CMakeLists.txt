pkg_check_modules(export_libraries REQUIRED IMPORTED_TARGET zlib libprotobuf-c)
find_program(PERCH_PROTOC protoc-c REQUIRED)

add_custom_command(OUTPUT pprof.pb-c.c pprof.pb-c.h DEPENDS export/pprof.proto
    COMMAND ${PERCH_PROTOC} --c_out=. --proto_path=${CMAKE_CURRENT_SOURCE_DIR}/export pprof.proto)

# A script may use at its top level only what those before it define.
set(scripts basics data state selection samples tree profile table boxes colours flame search
    functions graphs calls histogram members trace changes curves activity strip heading main)
list(TRANSFORM scripts REPLACE ".+" "${CMAKE_CURRENT_SOURCE_DIR}/html/scripts/\\0.js")
add_custom_command(OUTPUT page.js DEPENDS ${scripts}
    COMMAND ${CMAKE_COMMAND} -E cat ${scripts} > page.js)

perch_sources(sources *.c text/*.c html/*.c export/*.c)
perch_embed(sources page_style ${CMAKE_CURRENT_SOURCE_DIR}/html/page.css)
perch_embed(sources page_script ${CMAKE_CURRENT_BINARY_DIR}/page.js)

add_library(perch-report STATIC ${sources} pprof.pb-c.c)
target_include_directories(perch-report PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(perch-report PUBLIC perch-diagnose PRIVATE PkgConfig::export_libraries)
