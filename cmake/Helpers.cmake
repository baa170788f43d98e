# Exports from a shared library only what a version script lists.
function(perch_export_only target script)
    set(path ${CMAKE_CURRENT_SOURCE_DIR}/${script})
    target_link_options(${target} PRIVATE LINKER:--version-script=${path} LINKER:--no-undefined)
    set_property(TARGET ${target} APPEND PROPERTY LINK_DEPENDS ${path})
endfunction()

# Makes an object file that holds a file's bytes, then a NUL, as the array `symbol`.
function(perch_embed list_name symbol file)
    set(source ${CMAKE_CURRENT_BINARY_DIR}/${symbol}.S)
    configure_file(${PROJECT_SOURCE_DIR}/cmake/embed.S.in ${source} @ONLY)
    set_source_files_properties(${source} PROPERTIES OBJECT_DEPENDS ${file})
    set(${list_name} ${${list_name}} ${source} PARENT_SCOPE)
endfunction()

# Lists the files of the current folder that match some globs.
function(perch_sources list_name)
    file(GLOB found CONFIGURE_DEPENDS ${ARGN})
    set(${list_name} ${found} PARENT_SCOPE)
endfunction()
