/* What the attacher has learnt of an interpreter, and tells the tools. */
#ifndef PERCH_WIRE_PYTHON_LAYOUT_H
#define PERCH_WIRE_PYTHON_LAYOUT_H

#include <stdint.h>

/* Offsets in CPython's structs, and a few sizes. One that a version lacks is 0. */
struct python_layout {
    uint16_t minor, free_threaded;
    uint16_t runtime_finalizing, runtime_interpreters, runtime_gil;
    uint16_t interpreter_next, interpreter_threads, interpreter_modules, interpreter_gil;
    uint16_t gil_holder, gil_locked, gil_condition;
    uint16_t thread_next, thread_id, thread_native_id, thread_chunk, thread_exception;
    uint16_t thread_frame; /* in 3.11 and 3.12 it leads to a cframe, and that to the frame */
    uint16_t cframe_frame;
    uint16_t frame_previous, frame_code, frame_position, frame_owner;
    uint16_t frame_copy, code_copies; /* a free-threaded build has bytecode for each thread */
    uint16_t generator_frame;         /* counted from the generator's exception state */
    uint16_t code_name, code_file, code_first_line, code_lines, code_bytecode, code_first_traceable;
    uint16_t object_size, ascii_size, compact_size;
    uint16_t type_dict_offset, type_shared_keys;
    /* Places in the table of offsets that the runtime starts with from 3.13 on. */
    uint16_t debug_interpreter_next, debug_interpreter_modules, debug_thread_next, debug_code_file;
};

/* The tools' option "python" holds these bytes in hexadecimal. */
struct python_interpreter {
    uint64_t runtime, code_type;
    uint64_t code_start, code_end; /* the machine code of the file that has the interpreter */
    uint64_t data_start, data_end; /* the variables among which its allocators are */
    struct python_layout layout;
};

#endif
