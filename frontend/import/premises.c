#include "frontend/import/premises.h"

#include <inttypes.h>
#include <string.h>

// ---- Examples

void tn_note_example(tn_graph *graph, const tn_dim *symbol, int64_t size) {
  tn_inquiry *inquiry = graph->inquiry;
  while (inquiry->example.count <= symbol->value) TN_PUSH(graph->arena, inquiry->example, -1);
  inquiry->example.items[symbol->value] = size;
}

static bool has_example(const tn_dim *symbol, const void *state) {
  const tn_inquiry *inquiry = state;
  return symbol->kind == TN_DIM_SYMBOL && symbol->value < inquiry->example.count &&
         inquiry->example.items[symbol->value] >= 0;
}

bool tn_example_value(const tn_graph *graph, const tn_dim *dim, int64_t *value) {
  return tn_dim_all_variables(dim, has_example, graph->inquiry) &&
         tn_dim_evaluate(dim, graph->inquiry->example.items, NULL, value);
}

static _Noreturn void refuse_example(tn_graph *graph, const tn_guard *guard) {
  tn_text text = {.arena = graph->arena};
  const char **details = TN_NEW_ARRAY(graph->arena, const char *, guard->details.count);
  for (int k = 0; k < guard->details.count; k++) {
    int64_t value;
    details[k] = tn_example_value(graph, guard->details.items[k], &value)
                     ? tn_arena_format(graph->arena, "%" PRId64, value)
                     : tn_dim_string(guard->details.items[k]);
  }
  if (guard->origin) tn_text_printf(&text, "%s: ", tn_origin_string(graph, guard->origin));
  tn_guard_message_print(&text, guard->message, details, guard->details.count);
  tn_raise(graph->diag, TN_INVALID, "%s", tn_text_string(&text));
}

void tn_check_examples(tn_graph *graph) {
  for (int k = 0; graph->inquiry->example.count && k < graph->main->guards.count; k++) {
    const tn_guard *guard = &graph->main->guards.items[k];
    int64_t holds;
    if (tn_example_value(graph, guard->condition, &holds) && !holds) refuse_example(graph, guard);
  }
}

// ---- Questions

static const tn_question *find_question(const tn_questions *questions, const char *key) {
  for (int k = 0; k < questions->count; k++)
    if (strcmp(questions->items[k].key, key) == 0) return &questions->items[k];
  return NULL;
}

int64_t tn_ask(tn_graph *graph, tn_topic topic, const char *key, tn_range range, int64_t usual) {
  tn_inquiry *inquiry = graph->inquiry;
  const tn_question *given = find_question(&inquiry->premises.answers, key);
  int64_t answer = given ? given->answer : usual;
  if (find_question(&inquiry->asked, key)) return answer;
  tn_arena *lasting = inquiry->source->arena;
  tn_question question = {tn_arena_format(lasting, "%s", key), topic, range, usual, answer};
  TN_PUSH(lasting, inquiry->asked, question);
  return answer;
}

int tn_ask_rank(tn_graph *graph, const char *input) {
  enum { USUAL_RANK = 2 };
  return (int)tn_ask(graph, TN_INPUT_RANK, input, (tn_range){0, TN_LIKELY_RANK}, USUAL_RANK);
}

static int64_t clamp(int64_t value, tn_range range) {
  return value < range.low ? range.low : value > range.high ? range.high : value;
}

// `message` may have a "{}" for the dimension.
static int64_t settle(tn_builder *b, const tn_dim *dim, tn_range range, int64_t usual,
                      const char *message) {
  dim = tn_dim_simplify(dim);
  if (tn_dim_is_constant(dim)) return dim->value;
  int64_t value;
  if (!tn_example_value(b->graph, dim, &value)) {
    tn_range possible = tn_dim_range(dim);
    range = (tn_range){clamp(range.low, possible), clamp(range.high, possible)};
    const char *key =
        tn_arena_format(b->graph->arena, "%s: %s", b->origin ? b->origin->name : "", message);
    value = tn_ask(b->graph, TN_SIZE, key, range, clamp(usual, range));
  }
  int guards = b->region->guards.count;
  tn_require(b, tn_dim_eq(dim, tn_extent(b, value)), message, dim);
  tn_assume_guards_from(b, guards);
  return value;
}

int64_t tn_settle(tn_builder *b, const tn_dim *dim, tn_range range, const char *what) {
  return settle(b, dim, range, 1, tn_arena_format(b->graph->arena, "%s is {}", what));
}

bool tn_decide(tn_builder *b, const tn_dim *condition, bool usual, const char *what) {
  return settle(b, condition, (tn_range){0, 1}, usual,
                tn_arena_format(b->graph->arena, "a rank depends on %s", what));
}

bool tn_may_assume(tn_builder *b, const tn_dim *condition, tn_likelihood likelihood) {
  tn_inquiry *inquiry = b->graph->inquiry;
  int64_t holds;
  if (tn_example_value(b->graph, tn_dim_simplify(condition), &holds)) return holds;
  bool may = inquiry->premises.lenience < (likelihood == TN_LIKELY ? TN_WARY : TN_LITERAL);
  inquiry->has_assumed[likelihood] |= may;
  inquiry->takes_more |= !may;
  return may;
}
