#include "cli/commands/compile/groups.h"

#include <string.h>

static tn_group *group_of(tn_groups *groups, const char *place, size_t length) {
  void **entry = tn_map_place(&groups->by_place, place, length);
  if (!*entry) *entry = TN_NEW(groups->by_place.arena, tn_group);
  tn_group *group = *entry;
  while (group->joined) group = group->joined;
  return *entry = group;
}

tn_group *tn_join_places(tn_groups *groups, const char *places) {
  tn_group *whole = NULL;
  for (const char *end = places; end; places = end ? end + 2 : NULL) {
    end = strstr(places, ", ");
    tn_group *part = group_of(groups, places, end ? (size_t)(end - places) : strlen(places));
    if (!whole) whole = part;
    if (part == whole) continue;
    part->joined = whole;
    for (int side = 0; side < 2; side++) whole->ms[side] += part->ms[side];
  }
  return whole;
}

const char *tn_place_of(tn_arena *arena, bool by_site, const tn_noted_choice *choice) {
  return by_site ? tn_arena_format(arena, "%d", choice->site) : choice->node;
}

tn_groups tn_group_sites(tn_arena *arena, bool by_site, const tn_build *a, const tn_build *b) {
  tn_groups groups = {.by_place.arena = arena};
  for (int side = 0; side < 2; side++) {
    const tn_build *build = side ? b : a;
    for (int k = 0; k < build->site_count; k++) {
      tn_noted_choice site = {.node = build->sites[k].nodes, .site = k};
      tn_join_places(&groups, tn_place_of(arena, by_site, &site))->ms[side] += build->site_ms[k];
    }
  }
  return groups;
}
