/* Lays the agent out as one flat image that runs at any address. See struct agent_header. */
ENTRY(agent_start)
SECTIONS
{
    . = 0;
    .text : {
        HIDDEN(agent_header = .);
        LONG(agent_start - agent_header)
        LONG(trampoline_start - agent_header)
        LONG(code_end - agent_header)
        LONG(data_start - agent_header)
        LONG(data_end - agent_header)
        . = 256; /* room for struct agent_libc */
        *(.text .text.* .rodata .rodata.*)
        HIDDEN(code_end = .);
    }
    /* A page of its own, for any page size. */
    .bss ALIGN(65536) (NOLOAD) : {
        HIDDEN(data_start = .);
        *(.bss .bss.* COMMON)
        . = ALIGN(4096);
        HIDDEN(data_end = .);
    }
    .unwanted (INFO) : { *(.data .data.* .got .tdata .tbss .init_array) }
    ASSERT(SIZEOF(.unwanted) == 0, "the agent must have no initialised data and no relocations")
    /DISCARD/ : { *(.eh_frame .note.* .comment) }
}
