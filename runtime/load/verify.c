// runtime/load/verify.c: checking an artifact's records and bytecode once, so that the VM need not.
//
// Afterwards every string ends, every operand names something that exists, no constant is
// written, and control stays on instructions. What registers hold is not checked: addresses are
// trusted as the machine code is.
#include <inttypes.h>
#include <limits.h>
#include <string.h>

#include "runtime/builtins/builtins.h"
#include "runtime/model.h"

static const char *const operand_kinds[TN_VM_OPCODE_COUNT] = {
#define TN_OPCODE(id, name, operands) operands,
    TN_OPCODES(TN_OPCODE)
#undef TN_OPCODE
};

typedef struct verifier {
  tenon_model *model;
  bool *is_constant;     // By register.
  bool *is_instruction;  // By position in the bytecode.
} verifier;

bool tn_shape_bytes(tn_dtype dtype, int rank, const int64_t *shape, int64_t *bytes) {
  bool empty = false, overflows = false;
  *bytes = tn_dtype_size(dtype);
  for (int axis = 0; axis < rank; axis++) {
    if (shape[axis] < 0) return false;
    empty |= shape[axis] == 0;
    overflows |= __builtin_mul_overflow(*bytes, shape[axis], bytes);
  }
  return empty || !overflows;
}

// The checksums were right, so an unknown number is a later version's rather than damage.
static tenon_status refuse_newer(const char *what, uint64_t number, tenon_error *error) {
  return TN_FAIL(error, TENON_UNSUPPORTED,
                 "the model's %s %" PRIu64 " is newer than this runtime; upgrade Tenon", what,
                 number);
}

// ---- Records

static tenon_status check_dtypes(const tn_port_record *ports, size_t count, tenon_error *error) {
  for (size_t k = 0; k < count; k++)
    if (!tn_dtype_exists(ports[k].dtype))
      return refuse_newer("element type", ports[k].dtype, error);
  return TENON_OK;
}

static bool is_string(const tenon_model *model, uint32_t offset) {
  return offset < model->strings.count;
}

static bool is_port(const tenon_model *model, const tn_port_record *port) {
  if (!is_string(model, port->name) || port->rank > TN_MAX_RANK) return false;
  for (uint32_t axis = 0; axis < port->rank; axis++)
    if (!is_string(model, port->extent_names[axis]) || port->extents[axis] < -1) return false;
  int64_t bytes;
  return !port->has_fallback ||
         (tn_shape_bytes(port->dtype, (int)port->rank, port->fallback_shape, &bytes) &&
          port->fallback_offset <= model->weights.count &&
          (uint64_t)bytes <= model->weights.count - port->fallback_offset);
}

static bool is_site(const tenon_model *model, const tn_site_record *site) {
  size_t fault = site->faults;
  for (uint32_t k = 0; k < site->fault_count; k++) {
    if (fault >= model->strings.count) return false;
    fault += strlen(model->strings.items + fault) + 1;
  }
  return is_string(model, site->name) && is_string(model, site->nodes);
}

static bool records_are_sound(const tenon_model *model) {
  if (!model->strings.count || model->strings.items[model->strings.count - 1]) return false;
  if (model->inputs.count + model->outputs.count + model->metadata.count + model->sites.count >
      INT_MAX)
    return false;
  for (size_t k = 0; k < model->inputs.count; k++)
    if (!is_port(model, &model->inputs.items[k])) return false;
  for (size_t k = 0; k < model->outputs.count; k++)
    if (!is_port(model, &model->outputs.items[k])) return false;
  for (size_t k = 0; k < model->metadata.count; k++) {
    const tn_property_record *property = &model->metadata.items[k];
    if (!is_string(model, property->key) || !is_string(model, property->value)) return false;
  }
  for (size_t k = 0; k < model->sites.count; k++)
    if (!is_site(model, &model->sites.items[k])) return false;
  return true;
}

// Every register and block is named somewhere, which bounds what a context allocates.
static bool frame_is_sound(const tenon_model *model) {
  const tn_frame_record *frame = model->frame.items;
  return model->frame.count == 1 && frame->block_count >= model->outputs.count &&
         frame->block_count <= model->outputs.count + model->bytecode.count &&
         frame->register_count <= model->constants.count + model->bytecode.count;
}

static bool mark_constants(verifier *v) {
  for (size_t k = 0; k < v->model->constants.count; k++) {
    const tn_constant_record *constant = &v->model->constants.items[k];
    if (constant->target >= v->model->frame.items->register_count) return false;
    if (constant->is_weight && (uint64_t)constant->value > v->model->weights.count) return false;
    v->is_constant[constant->target] = true;
  }
  return true;
}

// ---- Bytecode

static bool mark_instructions(verifier *v) {
  tenon_model *model = v->model;
  uint32_t opcode = TN_VM_OPCODE_COUNT;
  size_t at = 0;
  while (at < model->bytecode.count) {
    uint32_t count = tn_word_operand_count(model->bytecode.items[at]);
    opcode = tn_word_opcode(model->bytecode.items[at]);
    if (count > model->most_operands) model->most_operands = count;
    model->draws_numbers |= opcode == TN_VM_SEED;
    model->follows_data |= opcode == TN_VM_LOAD || opcode == TN_VM_EXTERN;
    v->is_instruction[at] = true;
    at += 1 + count;
  }
  return at == model->bytecode.count && opcode == TN_VM_RETURN;
}

static bool is_operand(const verifier *v, char kind, uint32_t operand) {
  const tenon_model *model = v->model;
  const tn_frame_record *frame = model->frame.items;
  const tn_site_record *site = operand < model->sites.count ? &model->sites.items[operand] : NULL;
  switch (kind) {
    case 'w': return operand < frame->register_count && !v->is_constant[operand];
    case 'b': return operand < frame->block_count;
    case 'j': return operand < model->bytecode.count && v->is_instruction[operand];
    case 's': return is_string(model, operand);
    case 'i': return operand < model->inputs.count;
    case 'o': return operand < model->outputs.count;
    case 'c':
      return operand < model->kv_caches.count &&
             model->kv_caches.items[operand].output < model->outputs.count &&
             tn_cache_is_in_place(model->kv_caches.items[operand].kind);
    case 'a': return operand < TN_MAX_RANK;
    case 't': return tn_dtype_exists(operand) && tn_dtype_is(operand, TN_SIGNED | TN_LOGICAL);
    case 'k': return site && site->entry < model->image.count;
    case 'u': return site && site->fault_count == 1 && site->entry != TN_EXTERN_ENTRY;
    case 'x': return site && site->fault_count == 1 && site->entry == TN_EXTERN_ENTRY;
    default: return operand < frame->register_count;
  }
}

static bool has_its_operands(const verifier *v, const uint32_t *words) {
  uint32_t opcode = tn_word_opcode(words[0]);
  uint32_t count = tn_word_operand_count(words[0]);
  const char *kind = operand_kinds[opcode];
  for (uint32_t k = 1; k <= count; k++) {
    if (!*kind || !is_operand(v, *kind, words[k])) return false;
    if (*kind != '*') kind++;
  }
  if (*kind && *kind != '*') return false;
  if (opcode == TN_VM_KV_CACHE_ANEW)
    return count == 4 + v->model->outputs.items[v->model->kv_caches.items[words[3]].output].rank;
  return opcode != TN_VM_OUTPUT || count == 2 + v->model->outputs.items[words[1]].rank;
}

static tenon_status verify_instruction(const verifier *v, size_t at, tenon_error *error) {
  const uint32_t *words = v->model->bytecode.items + at;
  uint32_t opcode = tn_word_opcode(words[0]);
  if (opcode >= TN_VM_OPCODE_COUNT) return refuse_newer("instruction", opcode, error);
  if (!has_its_operands(v, words))
    return TN_FAIL(error, TENON_BAD_ARTIFACT,
                   "the compiled model is damaged: the instruction at %zu is not valid", at);
  if (opcode != TN_VM_BUILTIN) return TENON_OK;
  uint64_t builtin = v->model->sites.items[words[1]].entry;
  return tn_builtin_exists(builtin) ? TENON_OK : refuse_newer("builtin", builtin, error);
}

static tenon_status verify_program(verifier *v, tenon_error *error) {
  if (!mark_constants(v)) return TN_FAIL_DAMAGED(error, "a constant is out of range");
  if (!mark_instructions(v)) return TN_FAIL_DAMAGED(error, "its bytecode does not end in return");
  const tn_frame_record *frame = v->model->frame.items;
  if (!is_operand(v, 'j', frame->plan_entry) || !is_operand(v, 'j', frame->carve_entry))
    return TN_FAIL_DAMAGED(error, "an entry of its bytecode is out of place");
  for (size_t at = 0; at < v->model->bytecode.count; at++)
    if (v->is_instruction[at]) TN_CHECK(verify_instruction(v, at, error));
  return TENON_OK;
}

tenon_status tn_verify_model(tenon_model *model, tenon_error *error) {
  TN_CHECK(check_dtypes(model->inputs.items, model->inputs.count, error));
  TN_CHECK(check_dtypes(model->outputs.items, model->outputs.count, error));
  if (!records_are_sound(model) || !frame_is_sound(model))
    return TN_FAIL_DAMAGED(error, "a record is out of range");
  size_t register_count = model->frame.items->register_count;
  bool *marks =
      tn_allocate(&model->allocator, register_count + model->bytecode.count, sizeof *marks);
  if (!marks) return TN_FAIL_NO_MEMORY(error);
  verifier v = {.model = model, .is_constant = marks, .is_instruction = marks + register_count};
  tenon_status status = verify_program(&v, error);
  tn_release(&model->allocator, marks);
  return status;
}
