// frontend/ops/movement/scatter_mean.h: a scatter that averages.
#ifndef TENON_FRONTEND_OPS_MOVEMENT_SCATTER_MEAN_H
#define TENON_FRONTEND_OPS_MOVEMENT_SCATTER_MEAN_H

#include "frontend/operator.h"

// As tn_scatter(), but each element becomes the mean of itself and its updates, even where their
// sum would overflow. Integers round down.
tn_value *tn_scatter_mean(tn_builder *b, tn_value *base, tn_value *updates,
                          const tn_dim *const *map, tn_value *const *positions);

#endif
