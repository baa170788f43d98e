/* Functions that try each rule of patching. Unless it says otherwise, each returns its argument. */
.macro function name
    .globl \name
    .hidden \name
    .type \name, @function
\name:
    .cfi_startproc
.endm

.macro end name
    .cfi_endproc
    .size \name, . - \name
.endm

.macro push_register name
    push \name
    .cfi_adjust_cfa_offset 8
.endm

.macro pop_register name
    pop \name
    .cfi_adjust_cfa_offset -8
.endm

    .text

/* ---- These can be patched ---- */

    .balign 16
function touches_nothing
    .byte 0x0f, 0x1f, 0x44, 0, 0
    ret
end touches_nothing

/* Calls that with a value in every register and flag, and with a stack that is not aligned. */
    .balign 16
function registers_survive
    .set value, 1
    .irp name, rax, rcx, rdx, rsi, rdi, r8, r9, r10, r11
    mov $value, %\name
    .set value, value + 1
    .endr
    .irp number, 0, 1, 7, 8, 15
    movq %r11, %xmm\number
    .endr
    push_register $0x8d7
    popf
    .cfi_adjust_cfa_offset -8
    call touches_nothing
    pushf
    .cfi_adjust_cfa_offset 8
    .set value, 1
    .irp name, rax, rcx, rdx, rsi, rdi, r8, r9, r10, r11
    sub $value, %\name
    or %\name, %rax
    .set value, value + 1
    .endr
    .irp number, 0, 1, 7, 8, 15
    movq %xmm\number, %rcx
    sub $9, %rcx
    or %rcx, %rax
    .endr
    pop_register %rcx
    not %rcx
    and $0x8d5, %rcx
    or %rcx, %rax
    sete %al
    movzbl %al, %eax
    ret
end registers_survive

    .balign 16
function starts_with_load
    cmpl $42, answer(%rip)
    cmove %rdi, %rax
    ret
end starts_with_load

    .balign 16
function starts_with_branch
    test %edi, %edi
    js 1f
    jz 1f
    nop
1:  mov %rdi, %rax
    ret
end starts_with_branch

    .balign 16
function starts_with_jump
    mov %rdi, %rax
    jmp 1f
    ud2
1:  ret
end starts_with_jump

/* A thread is often found amid the bytes that are replaced. */
    .balign 16
function starts_slowly
    push_register %rdi
    pause
    pause
    pop_register %rax
    ret
end starts_slowly

    .balign 16
function starts_with_call
    push_register %rax
    call throws_if_odd
    pop_register %rcx
    ret
end starts_with_call

    .balign 16
function starts_with_call_through
    push_register %rax
    call *thrower(%rip)
    pop_register %rcx
    ret
end starts_with_call_through

    .balign 16
function starts_with_mark
    endbr64
    xor %eax, %eax
    add %rdi, %rax
    ret
end starts_with_mark

    .balign 16
function faults_at_once
    push_register %rbx
    mov (%rdi), %rax
    pop_register %rbx
    ret
end faults_at_once

/* Enters the next one as a coroutine's first function: by a jump, with nowhere to return to. */
    .balign 16
function run_without_caller
    mov %rsp, (%rsi)
    mov %rdi, %rsp
    lea has_no_caller(%rip), %rax
    jmp *%rax
end run_without_caller

    .balign 16
function has_no_caller
    .byte 0x0f, 0x1f, 0x44, 0, 0
    mov (%rsi), %rsp
    ret
end has_no_caller

/* ---- These cannot ---- */

    .balign 16
function loops_to_entry
    inc %rdi
    test $3, %dil
    jnz loops_to_entry
    mov %rdi, %rax
    ret
end loops_to_entry

    .balign 16
function branched_into
    xor %eax, %eax
1:  add %rdi, %rax
    nop
    ret
end branched_into

    .skip 200, 0x90
function branches_in
    mov $0, %eax
    jmp 1b
end branches_in

    .balign 16
function has_cold_part
    xor %eax, %eax
1:  cmp %rdi, %rax
    jne has_cold_part.cold
    ret
end has_cold_part

    .skip 200, 0x90
function has_cold_part.cold
    mov %rdi, %rax
    jmp 1b
end has_cold_part.cold

    .balign 16
function switches_to_entry
    xor %ecx, %ecx
1:  lea cases(%rip), %rdx
    movslq (%rdx, %rcx, 4), %rax
    inc %ecx
    add %rdx, %rax
    jmp *%rax
2:  mov %rdi, %rax
    ret
end switches_to_entry

    .section .rodata
    .balign 4
cases:
    .long 1b - cases, 2b - cases, 0
answer:
    .long 42
    .text

    .balign 16
function has_label_table
    xor %ecx, %ecx
1:  lea labels(%rip), %rdx
    inc %ecx
    jmp *-8(%rdx, %rcx, 8)
2:  mov %rdi, %rax
    ret
end has_label_table

    .data
    .balign 8
labels:
    .quad 1b, 2b
thrower:
    .quad throws_if_odd
    .text

    .balign 16
function too_short
    mov %rdi, %rax
    ret
end too_short

/* As in glibc, whose own has a name only in its debug file. */
    .balign 16
function __pthread_disable_asynccancel
    xor %eax, %eax
    add %rdi, %rax
    ret
end __pthread_disable_asynccancel

    .balign 16
    .globl without_tables
    .type without_tables, @function
without_tables:
    xor %eax, %eax
    add %rdi, %rax
    ret
    .size without_tables, . - without_tables

    .balign 16
function leaves_red_zone
    mov %rdi, -8(%rsp)
    jmp inherits_red_zone
end leaves_red_zone

    .balign 16
function inherits_red_zone
    mov -8(%rsp), %rax
    ret
end inherits_red_zone

    .balign 16
function calls_early
    push_register %rax
    call *%rsi
    pop_register %rcx
    nop
    ret
end calls_early

/* Returns the process's id. */
    .balign 16
function makes_system_call
    push_register $39
    pop_register %rax
    syscall
    ret
end makes_system_call

    .balign 16
function reads_return_address
    push_register %rbx
    mov 8(%rsp), %rax
    pop_register %rbx
    ret
end reads_return_address

    .balign 16
function jumps_to_reader
    mov $0, %eax
    jmp reads_return_address
end jumps_to_reader

.macro jump_to_another
    .subsection 1
function tail_\@
    ret
end tail_\@
    .subsection 0
    jz tail_\@
.endm

/* Its unwind table ends early, as the assembler allows only one to be open. */
    .balign 16
function jumps_to_many
    mov $0, %eax
    .cfi_endproc
    .rept 20
    jump_to_another
    .endr
    jmp reads_when_cold
    .size jumps_to_many, . - jumps_to_many

function reads_when_cold
    jmp reads_when_cold.cold
end reads_when_cold

function reads_when_cold.cold
    mov (%rsp), %rax
    ret
end reads_when_cold.cold

    .balign 16
function switches_to_reader
    lea cold_case(%rip), %rdx
    movslq (%rdx), %rax
    add %rdx, %rax
    jmp *%rax
end switches_to_reader

    .balign 16
function jumps_to_switch
    mov $0, %eax
    jmp switches_to_reader
end jumps_to_switch

/* Nothing shows the way to its cold part. */
    .balign 16
function reads_in_handler
    mov $0, %eax
    ret
end reads_in_handler

function reads_in_handler.cold
    mov (%rsp), %rax
    ret
end reads_in_handler.cold

/* As in the large code model. */
    .balign 16
function has_wide_table
    xor %ecx, %ecx
1:  lea wide_cases(%rip), %rdx
    add (%rdx, %rcx, 8), %rdx
    jmp *%rdx
2:  ret
end has_wide_table

    .pushsection .rodata
    .balign 8
wide_cases:
    .quad 2b - wide_cases, 1b - wide_cases, 0
cold_case:
    .long reads_when_cold.cold - cold_case, 0
    .popsection

/* As a shim for the loader is, which must not hide its caller. */
    .balign 16
function dlvsym
    mov $0, %eax
    jmp *%rdx
end dlvsym

    .balign 4096
    .skip 4094, 0x90
function at_page_end
    xor %eax, %eax
    add %rdi, %rax
    ret
end at_page_end

    .section .note.GNU-stack, "", @progbits
