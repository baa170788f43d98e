pkg_check_modules(sqlite REQUIRED IMPORTED_TARGET GLOBAL sqlite3)

perch_sources(sources *.c)
perch_embed(sources recording_schema ${CMAKE_CURRENT_SOURCE_DIR}/schema.sql)

add_library(perch-recording STATIC ${sources})
target_link_libraries(perch-recording PUBLIC perch-stacks PkgConfig::sqlite)
