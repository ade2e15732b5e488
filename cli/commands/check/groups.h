// cli/commands/check/groups.h: the given inputs, sorted by the specialization that takes them.
#ifndef TENON_CLI_COMMANDS_CHECK_GROUPS_H
#define TENON_CLI_COMMANDS_CHECK_GROUPS_H

#include "check/check.h"
#include "cli/command.h"

// What tn_check() takes.
typedef struct tn_check_group {
  const tn_graph *graph;
  tn_check_options options;
} tn_check_group;

typedef TN_LIST(tn_check_group) tn_check_groups;

// Reads the request's data sets. There is at least one group, and usually only that of `graph`.
tn_check_groups tn_group_data_sets(tn_arena *arena, const tn_graph *graph,
                                   const tn_request *request, const tn_check_options *options);

#endif
