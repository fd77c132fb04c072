/* The functions that the benchmark times, written out so that no compiler changes their shape. */

.macro subject name, first, body
    .globl \name
    .type \name, @function
    .p2align 4
\name:
    .cfi_startproc
    \first
    push %rbx
    .cfi_def_cfa_offset 16
    .cfi_offset %rbx, -16
    \body
    pop %rbx
    .cfi_def_cfa_offset 8
    ret
    .cfi_endproc
    .size \name, . - \name
.endm

    .text
    subject endbr_leaf, endbr64, "lea 1(%rdi), %rax"
    subject push_leaf, , "lea 1(%rdi), %rax"
    subject endbr_indirect, endbr64, "call *callback(%rip)"
    subject push_indirect, , "call *callback(%rip)"
    subject endbr_direct, endbr64, "call *callback(%rip)"
    subject push_direct, , "call *callback(%rip)"

    .section .note.GNU-stack, "", @progbits
