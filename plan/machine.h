// plan/machine.h: what the cost model knows of a target.
//
// Any description gives right code for any instruction set, since what a CPU lacks is emulated.
// Only AMX cannot be.
#ifndef TENON_PLAN_MACHINE_H
#define TENON_PLAN_MACHINE_H

#include "base/system/cpu.h"

enum {
#define TN_TUNE(name, value) TN_##name = (value),
#include "plan/tuning.def"
#undef TN_TUNE
};

enum { TN_CACHE_LINE = 64 };

typedef enum tn_instructions {
  TN_FMA_BY_LANE = 1 << 0,  // A multiply-add can take its scalar from any lane of a register.
  TN_DOT_U8S8 = 1 << 1,     // One instruction adds four products of bytes to each lane.
  TN_DOT_S8S8 = 1 << 2,
  TN_DOT_BF16 = 1 << 3,  // Likewise two of bfloat16.
  TN_AMX = 1 << 4,
  TN_DOT_I16 = 1 << 5,    // Two instructions add two products of 16-bit integers to each lane.
  TN_DOT_SMALL = 1 << 6,  // No fewer than three add four of bytes, and a pair may saturate.
  TN_HALF_CONVERSIONS = 1 << 7,  // One instruction widens float16.
  TN_MASKS_WORDS = 1 << 8,       // A load of elements of 4 or 8 bytes can leave lanes out,
  TN_MASKS_BYTES = 1 << 9,       // and so can one of narrower elements.
  TN_PERMUTES_WORDS = 1 << 10,   // One instruction picks a register's lanes by a vector of numbers.
  TN_SPARE_PORTS = 1 << 11,      // Additions, shuffles and shifts hardly hold up multiply-adds.
} tn_instructions;

typedef struct tn_machine {
  int vector_bytes;
  int vector_registers;
  int l2_bytes;
  unsigned instructions;  // A set of tn_instructions.
} tn_machine;

tn_machine tn_machine_of(tn_target_id target);

// At the peak, in float32.
static inline double tn_fmas_per_cycle(const tn_machine *machine) {
  return (double)TN_FMA_PORTS * machine->vector_bytes / (double)sizeof(float);
}

static inline double tn_percent(int share) {
  return share / 100.0;
}

#endif
