/* Hides VNNI from a process on x86-64 Linux, so that its libraries choose the kernels of an older processor.
 *
 *     cc -shared -fPIC benchmarks/without_vnni.c -o without_vnni.so
 *     LD_PRELOAD=$PWD/without_vnni.so python -m benchmarks.speed ...
 *
 * With -DWITHOUT_AVX512 it hides that too. The kernel makes each CPUID instruction fault, and the handler
 * answers it without those bits.
 */
#define _GNU_SOURCE
#include <asm/prctl.h>
#include <cpuid.h>
#include <signal.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

static void answer(int number, siginfo_t *info, void *context) {
    greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
    if (info->si_code != SI_KERNEL || *(unsigned short *)registers[REG_RIP] != 0xa20f) {
        signal(number, SIG_DFL); /* a real fault */
        return;
    }
    unsigned leaf = registers[REG_RAX], part = registers[REG_RCX], a, b, c, d;
    syscall(SYS_arch_prctl, ARCH_SET_CPUID, 1);
    __cpuid_count(leaf, part, a, b, c, d);
    syscall(SYS_arch_prctl, ARCH_SET_CPUID, 0);
    if (leaf == 7 && part == 0) c &= ~(1u << 11), d &= ~(1u << 25); /* AVX512-VNNI, AMX-INT8 */
    if (leaf == 7 && part == 1) a &= ~(1u << 4), d &= ~(1u << 4);   /* AVX-VNNI, AVX-VNNI-INT8 */
#ifdef WITHOUT_AVX512
    if (leaf == 7 && part == 0) b &= ~0xdc230000u, c &= ~0x5042u;
#endif
    registers[REG_RAX] = a, registers[REG_RBX] = b, registers[REG_RCX] = c, registers[REG_RDX] = d;
    registers[REG_RIP] += 2;
}

__attribute__((constructor)) static void start(void) {
    sigaction(SIGSEGV, &(struct sigaction){.sa_sigaction = answer, .sa_flags = SA_SIGINFO}, NULL);
    if (syscall(SYS_arch_prctl, ARCH_SET_CPUID, 0)) {
        perror("this processor cannot trap CPUID");
        _exit(1);
    }
}
