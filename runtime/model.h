// runtime/model.h: an open model: views into the artifact's bytes, all of them verified.
#ifndef TENON_RUNTIME_MODEL_H
#define TENON_RUNTIME_MODEL_H

#include <stdbool.h>

#include "base/values/cache_kind.h"
#include "base/values/datum.h"
#include "base/values/strings.h"
#include "runtime/abi.h"
#include "runtime/error.h"
#include "runtime/load/source.h"

_Static_assert((int)TN_MAX_RANK == (int)TN_FORMAT_MAX_RANK, "a port must hold any tensor's shape");

#define TN_VIEW(type)  \
  struct {             \
    const type *items; \
    size_t count;      \
  }

struct tenon_port {
  tn_datum type;
  int first_part;  // Among the records of the inputs, or of the outputs.
  int part_count;
  const tn_port_record *record;  // Of the tensor, the sequence's data or the map's values.
  const char *strings;
  const tn_kv_cache_record *kv_cache;  // NULL unless it is a past or a present,
  int partner;                         // and then this is the other's index.
};

struct tenon_model {
  tn_allocator allocator;
  tn_target_id target;
  tn_cpu_features cpu;  // The target's. Builtins keep to them too.
  tn_source source;     // A shadow's is part of its owner's.
  TN_VIEW(char) strings;
  TN_VIEW(tn_port_record) inputs;
  TN_VIEW(tn_port_record) outputs;
  TN_VIEW(tn_property_record) metadata;
  TN_VIEW(tn_kv_cache_record) kv_caches;
  TN_VIEW(uint64_t) traits;  // Its items may be NULL.
  TN_VIEW(char) text_section;
  TN_VIEW(char) weights;
  TN_VIEW(tn_frame_record) frame;
  TN_VIEW(tn_constant_record) constants;
  TN_VIEW(tn_site_record) sites;
  TN_VIEW(uint32_t) bytecode;
  TN_VIEW(char) image;
  TN_VIEW(char) shadow_section;
  TN_VIEW(uint32_t) assumptions;

  // The model's other specializations. Each is a model of views alone, without ports or memory.
  tenon_model *others;
  int program_count;        // With this one.
  tn_frame_record demands;  // Of all the programs. Their registers lie one after another,
  uint32_t first_register;  // and this one's start here,
  size_t first_site;        // as its sites do among
  size_t site_count;        // those of all.

  tenon_model *shadows[TN_MAX_SHADOWS];  // By level.
  int shadow_count;

  tenon_port *ports;  // The inputs, then the outputs.
  int input_count;    // Of ports; `inputs` and `outputs` have a record for each part of one.
  int output_count;
  tn_strings texts;
  uint32_t most_operands;  // Of any instruction.
  bool draws_numbers;
  bool follows_data;  // Elements decide a size or a branch, or go to a custom function.
  tn_mapping code;    // What holds the image, unless that is linked into the program.
};

static inline const char *tn_model_string(const tenon_model *model, uint32_t offset) {
  return model->strings.items + offset;
}

static inline const tenon_model *tn_model_program(const tenon_model *model, int number) {
  return number ? &model->others[number - 1] : model;
}

static inline bool tn_has_trait(const tenon_model *model, uint64_t trait) {
  return model->traits.items && *model->traits.items & trait;
}

static inline tenon_kind tn_public_kind(tn_kind kind) {
  if (kind == TN_KIND_TENSOR) return TENON_TENSOR;
  return kind == TN_KIND_MAP ? TENON_MAP : TENON_SEQUENCE;
}

// Beside the public flags: the model will never run, so any of its targets will do.
enum { TN_ONLY_TO_READ = 1 << 30 };

// Verifies all of the file, for whatever CPU it is. Make no context of it.
tenon_status tn_model_open_to_read(const char *path, tenon_model **model, tenon_error *error);

// Checks the container in the model's source, and its checksums, and points the views at the
// sections for this CPU.
tenon_status tn_read_sections(tenon_model *model, uint32_t flags, tenon_error *error);
// Points the views that each program has of its own at those of that number, and returns whether
// the model has it.
bool tn_read_program(const tenon_model *model, int number, tenon_model *program);
// Checks what the sections hold, and sets `most_operands`.
tenon_status tn_verify_model(tenon_model *model, tenon_error *error);
// Groups the verified records into ports, and interns the texts.
tenon_status tn_read_signature(tenon_model *model, tenon_error *error);

// False where an extent is negative, or the size is past what an address can reach.
bool tn_shape_bytes(tn_dtype dtype, int rank, const int64_t *shape, int64_t *bytes);

#endif
