#include "plan/int8.h"

#include "plan/machine.h"

tn_int8_form tn_int8_form_of(const tn_node *conv) {
  const tn_type *weights = &tn_node_input(conv, 1)->type;
  int spatial = weights->rank - 2;
  int64_t groups = conv->attributes.groups, channels = weights->dims[spatial]->value,
          filters = weights->dims[spatial + 1]->value / groups;
  if (channels == 1 && filters == 1 && groups >= TN_LEAST_INT8_LANES && spatial >= 1 &&
      spatial <= 2)
    return (tn_int8_form){true, groups, 1, 1};
  // As few as fill a panel, and whole lanes with their channels.
  int64_t merged = 1;
  while (merged < groups && (groups % merged || merged * filters < TN_PANEL_WIDTH ||
                             merged * channels % TN_LANE_BYTES))
    merged++;
  return (tn_int8_form){false, groups / merged, merged * channels, merged * filters};
}
