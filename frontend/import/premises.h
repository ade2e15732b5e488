// frontend/import/premises.h: what one import takes for granted.
//
// The IR has fixed ranks, and is quick because it knows which extents are equal. Where a model
// leaves either open, the importer asks a *question*, goes on with one answer, and guards it. So an
// import makes one specialization of the model, and search.c imports again with other answers.
// Operators ask through tn_settle(), tn_decide() and tn_may_assume() of frontend/operator.h.
#ifndef TENON_FRONTEND_IMPORT_PREMISES_H
#define TENON_FRONTEND_IMPORT_PREMISES_H

#include "frontend/custom/declaration.h"
#include "frontend/file/model_file.h"
#include "frontend/import.h"
#include "frontend/operator.h"

typedef enum tn_topic {
  TN_INPUT_RANK,   // Of an input that declares none.
  TN_SCALAR_RANK,  // 1 where a declared scalar comes as a vector of one element.
  TN_SIZE,         // A size or a condition on which a rank depends.
} tn_topic;

typedef struct tn_question {
  const char *key;  // The same in every import of the model.
  tn_topic topic;
  tn_range range;  // Of the answers that are worth trying.
  int64_t usual;
  int64_t answer;
} tn_question;

typedef TN_LIST(tn_question) tn_questions;

// How many of a model's hints an import does without. Each step takes more inputs, more slowly.
typedef enum tn_lenience {
  TN_STRICT,   // Axes of one name are equal.
  TN_APART,    // They are equal only where an operator relates them.
  TN_UNTIED,   // They may differ there too, as a 1 that is broadcast does.
  TN_WARY,     // Nor may an operator assume what is only TN_LIKELY,
  TN_LITERAL,  // or anything at all.
} tn_lenience;

typedef struct tn_premises {
  tn_lenience lenience;
  tn_questions answers;  // Any other question gets its usual one.
} tn_premises;

// What all the imports of a model share.
typedef struct tn_model_source {
  tn_arena *arena;
  tn_model_file *file;
  tn_import_options options;
  tn_declarations declarations;
  tn_map functions;  // See frontend/import/functions.h.
  int64_t expanded_nodes;
} tn_model_source;

// One import's premises, and what came of them. It outlasts an import that fails.
typedef struct tn_inquiry {
  const tn_model_source *source;
  const tn_graph *first;  // The first specialization, unless this is to be that.
  tn_premises premises;
  tn_questions asked;
  TN_LIST(int64_t) example;  // By symbol: its size in the example inputs, or -1.
  bool shares_names;         // Some axes have one name, and no example tells whether they agree.
  bool has_assumed[TN_NEARLY_SURE + 1];  // By likelihood: whether an operator has.
  bool takes_more;                       // Than the same import would if it were strict.
  int64_t progress;        // The operands that were read, which tells how far it came.
  const char *last_input;  // Of the model, among those. NULL where there is none.
  int64_t work;            // In nodes.
} tn_inquiry;

// Builds the graph in `arena`, or raises. (import.c)
tn_graph *tn_import_specialization(tn_arena *arena, tn_inquiry *inquiry);

int64_t tn_ask(tn_graph *graph, tn_topic topic, const char *key, tn_range range, int64_t usual);
int tn_ask_rank(tn_graph *graph, const char *input);

// ---- Example inputs, which answer whatever follows from their shapes

void tn_note_example(tn_graph *graph, const tn_dim *symbol, int64_t size);
// False where the examples do not tell.
bool tn_example_value(const tn_graph *graph, const tn_dim *dim, int64_t *value);
// Refuses a graph that would refuse the examples, which spares compiling it.
void tn_check_examples(tn_graph *graph);

#endif
