// codegen/bytecode/extern.c: calls of a user's C function, in the words of base/c_call.h.
#include "codegen/bytecode/emitter.h"

static tn_register emit_value(tn_emitter *e, const tn_node *node,
                              const tn_extern_argument *argument) {
  switch (argument->passing) {
    case TN_PASS_INTEGER: return tn_emit_dim(e, argument->integer);
    case TN_PASS_FLOAT: return tn_program_constant(e->program, (int64_t)argument->bits);
    case TN_PASS_INPUT: return tn_address_of(e, tn_node_input(node, argument->input));
    case TN_PASS_RESULT:
    case TN_PASS_COPY: break;
  }
  const tn_value *result = node->results.items[argument->result];
  if (argument->passing == TN_PASS_COPY) {
    tn_register bytes = tn_emit_bytes(e, &result->type);
    TN_ASSEMBLE(e->program, COPY, tn_address_of(e, result),
                tn_address_of(e, tn_node_input(node, argument->input)), bytes);
  }
  return tn_address_of(e, result);
}

void tn_emit_extern_call(tn_emitter *e, const tn_node *node) {
  const tn_extern *call = node->attributes.call;
  uint32_t operands[1 + TN_MAX_C_WORDS] = {
      tn_add_function_site(e, node, TN_EXTERN_ENTRY, call->function)};
  uint32_t *words = operands + 1;

  int64_t returned = call->returning == TN_RETURNS_STATUS ? TN_C_STATUS : TN_C_VOID;
  words[TN_C_RETURNED_ADDRESS] = tn_program_constant(e->program, 0);
  if (call->returning == TN_RETURNS_RESULT) {
    returned = node->results.items[call->result]->type.dtype;
    words[TN_C_RETURNED_ADDRESS] = tn_address_of(e, node->results.items[call->result]);
  }
  words[TN_C_RETURNED_TYPE] = tn_program_constant(e->program, returned);

  int count = TN_C_FIRST_ARGUMENT;
  for (int k = 0; k < call->arguments.count; k++) {
    const tn_extern_argument *argument = &call->arguments.items[k];
    words[count++] = tn_program_constant(e->program, tn_extern_word_type(argument));
    words[count++] = emit_value(e, node, argument);
  }
  tn_assemble(e->program, TN_VM_EXTERN, operands, 1 + count);
}
