/* What an instruction did to a watched word. Each is really run, and a ud2 after it gives the
 * context that a watchpoint's trap would. */
#include "audit/fault/instruction.h"
#include "audit/python.h"

#include <criterion/criterion.h>

#ifdef __x86_64__

_Alignas(64) static uint64_t memory[64];
static audit_touch seen;

/* interrupted.c needs it only for sites. */
haft_site_id audit_python_site(haft_site_id native, uint32_t depth)
{
    (void)depth;
    return native;
}

static void note_touch(int number, siginfo_t *info, void *context)
{
    const audit_signal signal = {number, info, context};
    seen = audit_touch_of(&signal, &memory[32]);
    signal.context->uc_mcontext.gregs[REG_RIP] += 2;
}

static void handle_ud2(void)
{
    sigaction(SIGILL, &(struct sigaction){.sa_sigaction = note_touch, .sa_flags = SA_SIGINFO}, NULL);
}

TestSuite(touch, .init = handle_ud2);

/* rdi and r9 point to the word, rsi to one that is not watched, and rcx and r10 are 1. */
#define EXPECT_THEN(touch, code, after)                                                        \
    do {                                                                                       \
        __asm__ volatile("mov %0, %%rdi; mov %0, %%r9; lea -256(%0), %%rsi; mov $1, %%ecx;"    \
                         "mov $1, %%r10d;" code "; ud2;" after ";.nops 16"                     \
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
    EXPECT_THEN(LOAD, "mov (%%rdi), %%rax", "test %%ecx, %%ecx; cmove %%ecx, %%eax");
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

#endif
