// Runs a command under memory-deny-write-execute: hardened prctl|seccomp COMMAND...
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { SET_MDWE = 65, REFUSE_EXEC_GAIN = 1, UNAVAILABLE = 77, PAGE = 4096 };

#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
#define UNLESS_EQUAL(value, skipped) BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, value, 0, skipped)
#define RETURN(action) BPF_STMT(BPF_RET | BPF_K, action)
// Refuses a call whose third argument has all of these bits.
#define REFUSE(call, bits)                                                                   \
  LOAD(nr), UNLESS_EQUAL(call, 4), LOAD(args[2]), BPF_STMT(BPF_ALU | BPF_AND | BPF_K, bits), \
      UNLESS_EQUAL(bits, 1), RETURN(SECCOMP_RET_ERRNO | EPERM)

// The rules of systemd's MemoryDenyWriteExecute.
static int install_filter(void) {
  enum { SHM_EXECUTABLE = 0100000 };
  struct sock_filter rules[] = {REFUSE(SYS_mmap, PROT_WRITE | PROT_EXEC),
                                REFUSE(SYS_mprotect, PROT_EXEC),
                                REFUSE(SYS_pkey_mprotect, PROT_EXEC),
                                REFUSE(SYS_shmat, SHM_EXECUTABLE), RETURN(SECCOMP_RET_ALLOW)};
  struct sock_fprog filter = {sizeof rules / sizeof *rules, rules};
  return prctl(PR_SET_NO_NEW_PRIVS, 1L, 0L, 0L, 0L) ||
         prctl(PR_SET_SECCOMP, (long)SECCOMP_MODE_FILTER, &filter);
}

int main(int argc, char **argv) {
  if (argc < 3) return 1;
  if (strcmp(argv[1], "prctl") == 0 ? prctl(SET_MDWE, (long)REFUSE_EXEC_GAIN, 0L, 0L, 0L)
                                    : install_filter())
    return UNAVAILABLE;
  // A policy that denied nothing would prove nothing.
  void *page = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (page == MAP_FAILED || mprotect(page, PAGE, PROT_READ | PROT_EXEC) == 0) return 1;
  execvp(argv[2], argv + 2);
  return 1;
}
