// AMX for a CPU that has the rest of that target. Linked into a program, it claims the feature, and
// carries out each matrix instruction when the CPU traps on it. It follows Intel's manual, and
// traps too where that demands an exception.
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <string.h>
#include <ucontext.h>

#include "base/system/cpu.h"
#include "tests/faults/faults.h"

enum { TILES = 8, ROWS = 16, ROW_BYTES = 64, WORD = 4 };
enum { NO_PREFIX, PREFIX_66, PREFIX_F3, PREFIX_F2 };
enum { CONFIGURE = 0x49, MOVE = 0x4b, DOT_BFLOATS = 0x5c, DOT_BYTES = 0x5e };

typedef struct configuration {
  uint8_t palette, start_row, reserved[14];
  uint16_t widths[16];
  uint8_t heights[16];
} configuration;

static _Thread_local configuration shapes;
static _Thread_local uint8_t tiles[TILES][ROWS][ROW_BYTES];

// ---- Decoding

typedef struct instruction {
  int length, opcode, prefix;
  int reg, rm, vvvv;
  bool has_memory;
  uint8_t *base;   // With its displacement.
  int64_t stride;  // The scaled index.
} instruction;

static int64_t general(const greg_t *registers, int number) {
  static const int places[] = {REG_RAX, REG_RCX, REG_RDX, REG_RBX, REG_RSP, REG_RBP,
                               REG_RSI, REG_RDI, REG_R8,  REG_R9,  REG_R10, REG_R11,
                               REG_R12, REG_R13, REG_R14, REG_R15};
  return registers[places[number]];
}

// Of three bytes of VEX, an opcode, ModRM, and what that asks for.
static instruction decode(const uint8_t *code, const greg_t *registers) {
  enum { HAS_SIB = 4, NO_INDEX = 4, NO_BASE = 5 };
  int mod = code[4] >> 6, high_index = ~code[1] >> 3 & 8, high_base = ~code[1] >> 2 & 8;
  instruction i = {5,
                   code[3],
                   code[2] & 3,
                   code[4] >> 3 & 7,
                   code[4] & 7,
                   ~code[2] >> 3 & 15,
                   .has_memory = mod != 3};
  if (!i.has_memory) return i;
  int base = i.rm;
  if (i.rm == HAS_SIB) {
    int sib = code[i.length++], index = high_index | (sib >> 3 & 7);
    if (index != NO_INDEX) i.stride = general(registers, index) * (1 << (sib >> 6));
    base = sib & 7;
  }
  bool has_base = mod != 0 || base != NO_BASE;
  int32_t displacement = 0;
  if (mod == 1) displacement = (code[i.length++] ^ 0x80) - 0x80;
  if (mod == 2 || !has_base) {
    memcpy(&displacement, code + i.length, sizeof displacement);
    i.length += sizeof displacement;
  }
  int64_t start = i.rm == HAS_SIB ? 0 : registers[REG_RIP] + i.length;
  if (has_base) start = general(registers, high_base | base);
  i.base = (uint8_t *)(uintptr_t)(start + displacement);
  return i;
}

// ---- Instructions. Each returns whether it is legal.

static bool is_configured(int tile) {
  return tile < TILES && shapes.palette && shapes.heights[tile] && shapes.widths[tile] % WORD == 0;
}

static bool configure(const instruction *i) {
  if (i->prefix == PREFIX_F2) {
    memset(tiles[i->reg], 0, sizeof *tiles);
    return is_configured(i->reg);
  }
  shapes = (configuration){0};
  memset(tiles, 0, sizeof tiles);
  if (i->has_memory) memcpy(&shapes, i->base + i->stride, sizeof shapes);
  bool is_legal = shapes.palette <= 1 && !shapes.start_row;
  for (int k = 0; k < 16; k++)
    is_legal &= shapes.widths[k] <= (k < TILES ? ROW_BYTES : 0) && shapes.heights[k] <= ROWS &&
                !shapes.widths[k] == !shapes.heights[k];
  for (size_t k = 0; k < sizeof shapes.reserved; k++) is_legal &= !shapes.reserved[k];
  return is_legal;
}

static bool move(const instruction *i) {
  if (!i->base || !is_configured(i->reg)) return false;
  for (int row = 0; row < shapes.heights[i->reg]; row++) {
    uint8_t *memory = i->base + (row * i->stride), *own = tiles[i->reg][row];
    bool stores = i->prefix == PREFIX_F3;
    memcpy(stores ? memory : own, stores ? own : memory, shapes.widths[i->reg]);
  }
  return true;
}

static int byte_at(const uint8_t *place, bool is_signed) {
  return is_signed ? (*place ^ 0x80) - 0x80 : *place;
}

// Subnormals count as zero.
static float bfloat_at(const uint8_t *place) {
  uint32_t bits = (uint32_t)(place[0] | place[1] << 8) << 16;
  if (!(bits & 0x7f800000)) bits &= 0x80000000;
  float x;
  memcpy(&x, &bits, sizeof x);
  return x;
}

static void dot_element(const instruction *i, int m, int column) {
  uint8_t *place = &tiles[i->reg][m][column];
  const uint8_t *left = tiles[i->rm][m];
  union {
    uint32_t whole;
    float real;
  } sum;
  memcpy(&sum, place, sizeof sum);
  float halves[2] = {0};
  for (int k = 0; k < shapes.widths[i->rm]; k++) {
    const uint8_t *right = &tiles[i->vvvv][k / WORD][column + (k % WORD)];
    if (i->opcode == DOT_BYTES) {  // The prefix's two bits tell the operands' signs.
      sum.whole += (uint32_t)(byte_at(left + k, i->prefix & 2) * byte_at(right, i->prefix & 1));
    } else if (k % 2 == 0) {
      halves[k / 2 % 2] += bfloat_at(left + k) * bfloat_at(right);
    }
  }
  if (i->opcode == DOT_BFLOATS) sum.real += halves[0] + halves[1];
  memcpy(place, &sum, sizeof sum);
}

static bool dot(const instruction *i) {
  int sums = i->reg, left = i->rm, right = i->vvvv;
  if (!is_configured(sums) || !is_configured(left) || !is_configured(right) || sums == left ||
      sums == right || left == right || shapes.widths[sums] != shapes.widths[right] ||
      shapes.heights[sums] != shapes.heights[left] ||
      shapes.widths[left] != WORD * shapes.heights[right])
    return false;
  for (int m = 0; m < shapes.heights[sums]; m++)
    for (int column = 0; column < shapes.widths[sums]; column += WORD) dot_element(i, m, column);
  return true;
}

static bool execute(const instruction *i) {
  switch (i->opcode) {
    case CONFIGURE: return configure(i);
    case MOVE: return move(i);
    case DOT_BYTES:
    case DOT_BFLOATS: return dot(i);
    default: return false;
  }
}

static void on_trap(int number, siginfo_t *info, void *context) {
  enum { VEX = 0xc4, MAP_0F38 = 2 };
  greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
  const uint8_t *code = info->si_addr;
  if (code[0] == VEX && (code[1] & 31) == MAP_0F38) {
    instruction i = decode(code, registers);
    if (execute(&i)) {
      registers[REG_RIP] += i.length;
      return;
    }
  }
  signal(number, SIG_DFL);  // It traps again.
}

// ---- What the program is told

TN_WRAP(tn_cpu_features, tn_this_cpu, void) {
  tn_cpu_features cpu = real_tn_this_cpu();
  return tn_target_runs_on(TN_TARGET_X86_64_V4_BF16, cpu) ? cpu | TN_CPU_AMX : cpu;
}

TN_WRAP(bool, tn_claim_amx, void) {
  return real_tn_claim_amx() ||
         !sigaction(SIGILL, &(struct sigaction){.sa_sigaction = on_trap, .sa_flags = SA_SIGINFO},
                    NULL);
}

// Workers block every signal.
TN_WRAP(int, pthread_sigmask, int how, const sigset_t *wanted, sigset_t *old) {
  sigset_t mask = *wanted;
  sigdelset(&mask, SIGILL);
  return real_pthread_sigmask(how, &mask, old);
}
