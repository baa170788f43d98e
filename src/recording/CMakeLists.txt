pkg_check_modules(sqlite REQUIRED IMPORTED_TARGET GLOBAL sqlite3)

perch_sources(sources *.c)
perch_embed(sources recording_schema ${CMAKE_CURRENT_SOURCE_DIR}/schema.sql)
perch_embed(sources recording_version_1 ${CMAKE_CURRENT_SOURCE_DIR}/version_1.sql)

add_library(perch-recording STATIC ${sources})
target_link_libraries(perch-recording PUBLIC perch-stacks PkgConfig::sqlite m)
