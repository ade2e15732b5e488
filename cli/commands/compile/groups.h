// cli/commands/compile/groups.h: which of two builds' times belong to which choices.
//
// A choice is tied to places. A kernel's place is its site. A pass's choice changes the kernels, so
// its place is an ONNX node, and all nodes that share a kernel in either build form one group.
#ifndef TENON_CLI_COMMANDS_COMPILE_GROUPS_H
#define TENON_CLI_COMMANDS_COMPILE_GROUPS_H

#include "cli/commands/compile/build.h"

typedef struct tn_group {
  struct tn_group *joined;  // NULL for the one that stands for its members.
  double ms[2];             // In each build.
  bool is_claimed;          // For the caller.
} tn_group;

typedef struct tn_groups {
  tn_map by_place;
} tn_groups;

// Both have been timed.
tn_groups tn_group_sites(tn_arena *arena, bool by_site, const tn_build *a, const tn_build *b);
// The place of a choice, as the next takes it.
const char *tn_place_of(tn_arena *arena, bool by_site, const tn_noted_choice *choice);
// Makes one group of the places, which are separated by ", ", and returns it.
tn_group *tn_join_places(tn_groups *groups, const char *places);

#endif
