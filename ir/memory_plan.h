// ir/memory_plan.h: where a region's values live.
//
// A stage is one block of workspace whose size follows from the symbols bound so far, so a new
// one starts after each node that binds a symbol.
#ifndef TENON_IR_MEMORY_PLAN_H
#define TENON_IR_MEMORY_PLAN_H

#include "ir/graph.h"

#endif
