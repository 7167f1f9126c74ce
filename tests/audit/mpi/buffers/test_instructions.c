/* What an instruction did to a watched word. Each is really run, and an illegal `lock nop` after
 * it gives the context that a watchpoint's trap would. */
#include "audit/fault/instruction.h"
#include "audit/python.h"

#include <criterion/criterion.h>

_Alignas(64) static uint64_t memory[64];
static audit_touch seen;
static audit_load load;

/* interrupted.c needs it only for sites. */
haft_site_id audit_python_site(haft_site_id native, uint32_t depth)
{
    (void)depth;
    return native;
}

static void note_touch(int number, siginfo_t *info, void *context)
{
    const audit_signal signal = {number, info, context};
    seen = audit_touch_in_detail(&signal, &memory[32], &load);
    signal.context->uc_mcontext.gregs[REG_RIP] += 2;
}

static void handle_trap(void)
{
    sigaction(SIGILL, &(struct sigaction){.sa_sigaction = note_touch, .sa_flags = SA_SIGINFO}, NULL);
}

TestSuite(touch, .init = handle_trap);

/* rdi and r9 point to the word, rsi to one that is not watched, and rcx and r10 are 1. */
#define EXPECT_THEN(touch, code, after)                                                        \
    do {                                                                                       \
        __asm__ volatile("mov %0, %%rdi; mov %0, %%r9; lea -256(%0), %%rsi; mov $1, %%ecx;"    \
                         "mov $1, %%r10d;" code "; .byte 0xf0, 0x90;" after "; jmp 1f; 1:"                     \
                         :                                                                     \
                         : "b"(&memory[32]), "m"(memory[32])                                   \
                         : "rax", "rcx", "rsi", "rdi", "r9", "r10", "xmm0", "xmm1", "xmm5", "xmm6", "memory"); \
        cr_expect_eq(seen, AUDIT_TOUCH_##touch, "%s", code);                                   \
    } while (0)
#define EXPECT(touch, code) EXPECT_THEN(touch, code, "")

Test(touch, tells_stores_from_loads)
{
    EXPECT(STORE, "mov %%eax, (%%rdi)");
    EXPECT(STORE, "movq $15, -8(%%r9,%%r10,8)");
    EXPECT(STORE, "movw $1, 256(%%rsi)");
    EXPECT(STORE, "movl $0, %1");
    EXPECT(STORE, "lock addl $1, (%%rdi)");
    EXPECT(STORE, "incl (%%rdi)");
    EXPECT(STORE, "mov (%%rdi), %%eax; mov %%eax, (%%rdi)");
    EXPECT(STORE, "movsd %%xmm0, (%%r9)");
    EXPECT(STORE, "movups %%xmm0, -8(%%rdi)");
    EXPECT(STORE, "fld1; fstpl (%%rdi)");
    EXPECT(STORE, "rep stosq");
    EXPECT(STORE, "rep movsb");
    EXPECT(LOAD, "xchg %%rsi, %%rdi; rep movsb");
    EXPECT(LOAD, "mov (%%rdi), %%rdi");
    EXPECT(LOAD, "mov %%eax, (%%rdi); add (%%rdi), %%eax");
    EXPECT(LOAD, "cmpl $0, (%%rdi)");
    EXPECT(LOAD, "testl $4, (%%rdi)");
    EXPECT(LOAD, "movzbl (%%r9), %%eax");
    EXPECT(LOAD, "movsd (%%rdi), %%xmm0");
    EXPECT(LOAD, "movq (%%rdi), %%xmm0");
    EXPECT(LOAD, "addsd %1, %%xmm0");
}

Test(touch, knows_loads_that_may_go_unused)
{
    EXPECT(VECTOR, "movups (%%rdi), %%xmm0");
    EXPECT(VECTOR, "movdqu -8(%%r9), %%xmm0");
    EXPECT(VECTOR, "shufps $136, (%%rdi), %%xmm0");
    /* The first ends in a byte that is also a prefix. */
    EXPECT(VECTOR, "movaps %%xmm3, %%xmm6; movaps (%%rdi), %%xmm0");
    /* The last six bytes are also a multiplication of what rax points to. */
    EXPECT(VECTOR, "mov %%rdi, %%rax; lea -32(%%rdi), %%rcx; movaps 16(%%rcx), %%xmm5;"
                   "movaps 32(%%rcx), %%xmm0");
    EXPECT(DOUBTFUL, "cmovne (%%rdi), %%eax");
    EXPECT_THEN(DOUBTFUL, "mov %1, %%rax", "test %%ecx, %%ecx; cmove %%ecx, %%eax");
    EXPECT_THEN(DOUBTFUL, "mov (%%rdi), %%rax", "test %%ecx, %%ecx; cmove %%ecx, %%eax");
    EXPECT_THEN(DOUBTFUL, "mov (%%r9), %%r9", "lea 1(%%r9), %%eax; cmp $9, %%ecx; cmove %%eax, %%esi");
    EXPECT_THEN(DOUBTFUL, "cmpl $4, (%%rdi)", "setge %%al; and %%cl, %%al");
    EXPECT_THEN(DOUBTFUL, "mov %1, %%rax", "mov $7, %%esi; test %%ecx, %%ecx");
}

Test(touch, follows_a_value_to_its_use)
{
    EXPECT_THEN(LOAD, "mov %1, %%rax", "cmp %%ecx, %%eax; cmovl %%ecx, %%eax");
    cr_expect(load.may_be_early);
    EXPECT_THEN(LOAD, "mov %1, %%rax", "inc %%eax; mov %%eax, (%%rsi); test %%ecx, %%ecx; cmove %%ecx, %%eax");
    cr_expect_not(load.may_be_early);
    EXPECT_THEN(LOAD, "mov (%%rdi), %%rax", "test %%ecx, %%ecx; cmove %%ecx, %%esi");
}

Test(touch, tells_whether_lanes_may_be_dropped)
{
    EXPECT_THEN(VECTOR, "movups -8(%%rdi), %%xmm0", "movaps %%xmm0, %%xmm1; unpcklpd %%xmm1, %%xmm1");
    cr_expect(load.is_shuffled && load.start == (uintptr_t)&memory[31] && load.bytes == 16);
    EXPECT_THEN(VECTOR, "movups (%%rdi), %%xmm0", "addps %%xmm0, %%xmm0; unpcklpd %%xmm1, %%xmm1");
    cr_expect_not(load.is_shuffled);
}

Test(touch, reads_the_vector_extensions)
{
    if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma"))
        cr_skip_test();
    EXPECT(STORE, "vmovupd %%ymm0, -24(%%r9)");
    EXPECT(STORE, "vextractf128 $1, %%ymm0, (%%rdi)");
    EXPECT(VECTOR, "vfmadd231pd (%%rdi), %%ymm1, %%ymm0");
    EXPECT(LOAD, "vfmadd231sd (%%rdi), %%xmm1, %%xmm0");
    EXPECT(LOAD, "vbroadcastsd (%%rdi), %%ymm0");
    EXPECT(DOUBTFUL, "vmaskmovpd (%%rdi), %%ymm1, %%ymm0");
    if (!__builtin_cpu_supports("avx512f"))
        return;
    EXPECT(STORE, "vmovupd %%zmm0, 256(%%rsi)");
    EXPECT(VECTOR, "vaddpd 256(%%rsi), %%zmm1, %%zmm0");
    EXPECT(DOUBTFUL, "vmovupd (%%rdi), %%zmm0%{%%k1%}");
}
