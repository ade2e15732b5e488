// Calling a user's C function. It gets aligned copies in the types that it was declared with,
// however the evaluator holds the values.
#include <string.h>

#include "base/values/element.h"
#include "ir/evaluate/step.h"

static void convert(tn_tensor *to, const tn_tensor *from) {
  if (to->dtype != from->dtype) {
    tn_elements_cast(to->dtype, to->data, from->dtype, from->data, tn_tensor_count(to));
  } else if (tn_bytes_of(to)) {
    memcpy(to->data, from->data, tn_bytes_of(to));
  }
}

static tn_tensor *allocate_as_declared(const tn_step *step, const tn_value_list *values,
                                       const tn_tensor *held) {
  tn_tensor *tensors = TN_NEW_ARRAY(step->scratch, tn_tensor, values->count);
  for (int k = 0; k < values->count; k++) {
    tensors[k] = held[k];
    tensors[k].dtype = values->items[k]->type.dtype;
    tn_step_allocate(step, &tensors[k], step->scratch);
  }
  return tensors;
}

static int64_t pass(const tn_step *step, const tn_extern_argument *argument,
                    const tn_tensor *inputs, tn_tensor *results) {
  switch (argument->passing) {
    case TN_PASS_INTEGER: return tn_step_dim(step, argument->integer, NULL);
    case TN_PASS_FLOAT: return (int64_t)argument->bits;
    case TN_PASS_INPUT: return (intptr_t)inputs[argument->input].data;
    case TN_PASS_COPY: convert(&results[argument->result], &inputs[argument->input]); break;
    case TN_PASS_RESULT: break;
  }
  return (intptr_t)results[argument->result].data;
}

void tn_step_extern(const tn_step *step, const tn_evaluation *how) {
  if (!how->call_extern) tn_step_fail(step, TN_UNSUPPORTED, "custom operators are not at hand");
  const tn_node *node = step->node;
  const tn_extern *call = node->attributes.call;
  tn_tensor *inputs = allocate_as_declared(step, &node->inputs, step->inputs);
  tn_tensor *results = allocate_as_declared(step, &node->results, step->result);
  for (int k = 0; k < node->inputs.count; k++) convert(&inputs[k], &step->inputs[k]);

  int64_t words[TN_MAX_C_WORDS] = {call->returning == TN_RETURNS_STATUS ? TN_C_STATUS : TN_C_VOID};
  if (call->returning == TN_RETURNS_RESULT) {
    words[TN_C_RETURNED_TYPE] = results[call->result].dtype;
    words[TN_C_RETURNED_ADDRESS] = (intptr_t)results[call->result].data;
  }
  int count = TN_C_FIRST_ARGUMENT;
  for (int k = 0; k < call->arguments.count; k++) {
    const tn_extern_argument *argument = &call->arguments.items[k];
    words[count++] = tn_extern_word_type(argument);
    words[count++] = pass(step, argument, inputs, results);
  }
  how->call_extern(how->user, node, words, count);
  for (int k = 0; k < node->results.count; k++) convert(&step->result[k], &results[k]);
}
