// frontend/operator/sequence.h: making and reading sequences of tensors.
#ifndef TENON_FRONTEND_OPERATOR_SEQUENCE_H
#define TENON_FRONTEND_OPERATOR_SEQUENCE_H

#include "frontend/operator/bundle.h"

const tn_bundle *tn_sequence_of(tn_builder *b, tn_dtype dtype, tn_value *const *elements,
                                int count);
const tn_dim *tn_sequence_length(const tn_bundle *sequence);

// A negative position counts from the end, and these require it to be in range.
tn_value *tn_sequence_at(tn_builder *b, const tn_bundle *sequence, const tn_dim *position);
const tn_bundle *tn_sequence_erase(tn_builder *b, const tn_bundle *sequence,
                                   const tn_dim *position);
const tn_bundle *tn_sequence_insert(tn_builder *b, const tn_bundle *sequence, tn_value *element,
                                    const tn_dim *position);
// Two concats on axis 0, which a loop does in place.
const tn_bundle *tn_sequence_append(tn_builder *b, const tn_bundle *sequence, tn_value *element);
// The same value, with offsets that count from 0. It may be of any kind.
const tn_bundle *tn_unshifted(tn_builder *b, const tn_bundle *bundle);

// Of the element in that row. Unless all are known to have one, it is settled as by tn_settle().
int tn_sequence_rank(tn_builder *b, const tn_bundle *sequence, const tn_dim *row);
// An entry of the table, in a row that the caller has required to exist.
const tn_dim *tn_sequence_entry(tn_builder *b, const tn_bundle *sequence, const tn_dim *row,
                                int column);

#endif
