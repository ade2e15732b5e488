// RE2's syntax, translated to an automaton.
//
// Neither whether a whole text matches nor which match is the longest depends on greed or on
// captures, so those are dropped.
// Every character becomes a set, and every set a choice among runs of bytes, so that no locale
// matters.
#include "frontend/ops/text/patterns.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "frontend/ops/text/characters.h"

enum {
  MAX_REPEAT = 1000,    // RE2's own limit.
  MAX_STEPS = 1 << 18,  // With the repeats spelled out.
  MAX_DEPTH = 100,
  KELVIN_SIGN = 0x212a,
  LONG_S = 0x17f,
};

typedef struct flags {
  bool ignores_case;
  bool dot_takes_newline;
  bool is_multiline;
} flags;

typedef struct translator {
  tn_builder *b;
  tn_arena *arena;
  const char *at;
  flags flags;
  int depth;
  int64_t steps;
} translator;

static _Noreturn void refuse(const translator *t, const char *what) {
  tn_refuse(t->b, "the pattern has %s", what);
}

static _Noreturn void lack(const translator *t, const char *what) {
  tn_unsupported(t->b, "a pattern with %s is not supported", what);
}

static bool accept(translator *t, const char *word) {
  if (strncmp(t->at, word, strlen(word)) != 0) return false;
  t->at += strlen(word);
  return true;
}

// ---- Characters

static int64_t read_utf8(translator *t) {
  static const int64_t least[] = {[2] = 0x80, 0x800, 0x10000};
  int first = (unsigned char)*t->at;
  if (!first) refuse(t, "an unfinished class or escape");
  t->at++;
  if (first <= TN_LAST_ASCII) return first;
  int size = first >= 0xf0 ? 4 : first >= 0xe0 ? 3 : 2;
  int64_t code = first & (0xff >> size);
  int taken = 1;
  for (; taken < size && (*t->at & 0xc0) == 0x80; taken++) code = code << 6 | (*t->at++ & 0x3f);
  if (first < 0xc0 || taken < size || code < least[size] || code > TN_LAST_CHARACTER)
    refuse(t, "bytes that are not UTF-8");
  return code;
}

static int64_t read_digits(translator *t, int base, size_t fewest, size_t most) {
  size_t count = strspn(t->at, base == 8 ? "01234567" : "0123456789abcdefABCDEF");
  if (count > most) count = most;
  int64_t code = strtoll(tn_arena_format(t->arena, "%.*s", (int)count, t->at), NULL, base);
  if (count < fewest || code > TN_LAST_CHARACTER) refuse(t, "a malformed character code");
  t->at += count;
  return code;
}

static int64_t read_character(translator *t) {
  static const char letters[] = "afnrtv";
  if (!accept(t, "\\")) return read_utf8(t);
  if (*t->at >= '0' && *t->at <= '7') return read_digits(t, 8, *t->at == '0' ? 1 : 2, 3);
  if (accept(t, "x{")) {
    int64_t code = read_digits(t, 16, 1, 8);
    if (!accept(t, "}")) refuse(t, "a malformed character code");
    return code;
  }
  if (accept(t, "x")) return read_digits(t, 16, 2, 2);
  int64_t c = read_utf8(t);
  if (c <= TN_LAST_ASCII && !isalnum((int)c)) return c;
  if (c <= TN_LAST_ASCII && strchr(letters, (int)c))
    return "\a\f\n\r\t\v"[strchr(letters, (int)c) - letters];
  if (c == 'C') lack(t, "\\C");
  refuse(t, "an unknown escape");
}

static void add_range(const translator *t, tn_characters *set, int64_t low, int64_t high) {
  TN_PUSH(t->arena, *set, (tn_range){low, high});
  if (!t->flags.ignores_case) return;
  if (high > TN_LAST_ASCII) lack(t, "(?i) and characters beyond ASCII");
  for (int64_t c = low; c <= high; c++) {
    int64_t lower = c | ('a' ^ 'A'), other = c ^ ('a' ^ 'A');
    int64_t third = lower == 'k' ? KELVIN_SIGN : LONG_S;
    if (lower >= 'a' && lower <= 'z') TN_PUSH(t->arena, *set, (tn_range){other, other});
    if (lower == 'k' || lower == 's') TN_PUSH(t->arena, *set, (tn_range){third, third});
  }
}

static void add_set(const translator *t, tn_characters *to, tn_characters set, bool negated) {
  if (negated) set = tn_characters_complement(t->arena, set);
  for (int k = 0; k < set.count; k++) TN_PUSH(t->arena, *to, set.items[k]);
}

// Reads a class such as \pL, \p{Greek} or \P{^Lu}, if that is next.
static bool add_unicode_class(translator *t, tn_characters *set) {
  bool negated = accept(t, "\\P");
  if (!negated && !accept(t, "\\p")) return false;
  bool has_braces = accept(t, "{");
  negated ^= has_braces && accept(t, "^");
  size_t length = has_braces ? strcspn(t->at, "}") : strnlen(t->at, 1);
  const char *name = tn_arena_format(t->arena, "%.*s", (int)length, t->at);
  t->at += length;
  tn_characters named = tn_unicode_class(t->arena, name);
  if (!named.count || (has_braces && !accept(t, "}"))) refuse(t, "an unknown Unicode class");
  if (t->flags.ignores_case) lack(t, "(?i) and a Unicode class");
  add_set(t, set, named, negated);
  return true;
}

// Reads a class such as \d or, in brackets, [:digit:], if that is next.
static bool add_named_class(translator *t, tn_characters *set, bool in_brackets) {
  static const struct {
    const char *name;
    const char *ends;  // Of each range. Only the first may start at NUL.
  } classes[] = {
      {"d", "09"},           {"s", "\t\n\f\r  "}, {"w", "09AZ__az"},   {"alnum", "09AZaz"},
      {"alpha", "AZaz"},     {"ascii", "\0\x7f"}, {"blank", "\t\t  "}, {"cntrl", "\0\x1f\x7f\x7f"},
      {"digit", "09"},       {"graph", "!~"},     {"lower", "az"},     {"print", " ~"},
      {"punct", "!/:@[`{~"}, {"space", "\t\r  "}, {"upper", "AZ"},     {"word", "09AZ__az"},
      {"xdigit", "09AFaf"},
  };
  if (*t->at != '\\' && !(in_brackets && *t->at == '[')) return false;
  if (add_unicode_class(t, set)) return true;
  for (int k = 0; k < 2 * TN_COUNT_OF(classes); k++) {
    const char *name = classes[k / 2].name, *ends = classes[k / 2].ends;
    bool negated = k % 2;
    if (!accept(t, name[1]
                       ? tn_arena_format(t->arena, "[:%s%s:]", negated ? "^" : "", name)
                       : tn_arena_format(t->arena, "\\%c", negated ? *name ^ ('a' ^ 'A') : *name)))
      continue;
    tn_characters named = {0};
    do add_range(t, &named, ends[0], ends[1]);
    while (*(ends += 2));
    add_set(t, set, named, negated);
    return true;
  }
  if (strncmp(t->at, "[:", 2) == 0 && strstr(t->at + 2, ":]")) refuse(t, "an unknown class");
  return false;
}

static tn_characters read_brackets(translator *t) {
  bool negated = accept(t, "^");
  tn_characters set = {0};
  do {
    if (add_named_class(t, &set, true)) continue;
    int64_t low = read_character(t);
    int64_t high = strncmp(t->at, "-]", 2) != 0 && accept(t, "-") ? read_character(t) : low;
    if (high < low) refuse(t, "a range that runs backward");
    add_range(t, &set, low, high);
  } while (!accept(t, "]"));
  return negated ? tn_characters_complement(t->arena, set) : set;
}

static tn_characters read_set(translator *t) {
  tn_characters set = {0};
  if (accept(t, "[")) return read_brackets(t);
  if (accept(t, ".")) {
    if (!t->flags.dot_takes_newline) add_range(t, &set, '\n', '\n');
    return tn_characters_complement(t->arena, set);
  }
  if (add_named_class(t, &set, false)) return set;
  int64_t c = read_character(t);
  add_range(t, &set, c, c);
  return set;
}

// ---- Structure

static tn_fragment translate_choices(translator *t);

static void count_steps(translator *t, int64_t more) {
  t->steps += more;
  if (t->steps > MAX_STEPS) lack(t, "so many characters and repeats");
}

// After "(?". Returns false for flags that stand alone, and so hold to the end of their group.
static bool read_group_kind(translator *t) {
  if (accept(t, "P<") || accept(t, "<")) {
    const char *name = t->at;
    while (isalnum((unsigned char)*t->at) || *t->at == '_') t->at++;
    if (t->at == name || !accept(t, ">")) refuse(t, "a look-behind or a malformed name");
    return true;
  }
  for (bool value = true; !accept(t, ":"); t->at++) {
    if (accept(t, ")")) return false;
    switch (*t->at) {
      case '-': value = false; break;
      case 'i': t->flags.ignores_case = value; break;
      case 's': t->flags.dot_takes_newline = value; break;
      case 'U': break;
      case 'm': t->flags.is_multiline = value; break;
      default: refuse(t, "a look-ahead or an unknown flag");
    }
  }
  return true;
}

static bool holds(const translator *t, char assertion, int before, int after) {
  int last_edge = t->flags.is_multiline ? TN_AT_NEWLINE : TN_AT_EDGE;
  switch (assertion) {
    case '^': return before <= last_edge;
    case '$': return after <= last_edge;
    case 'A': return before == TN_AT_EDGE;
    case 'z': return after == TN_AT_EDGE;
    default: return ((before == TN_AT_WORD) != (after == TN_AT_WORD)) == (assertion == 'b');
  }
}

static bool translate_assertion(translator *t, tn_fragment *atom) {
  if (!(accept(t, "^") || accept(t, "$") || accept(t, "\\A") || accept(t, "\\z") ||
        accept(t, "\\b") || accept(t, "\\B")))
    return false;
  int contexts = 0;
  for (int before = 0; before < TN_SIDE_KINDS; before++)
    for (int after = 0; after < TN_SIDE_KINDS; after++)
      if (holds(t, t->at[-1], before, after)) contexts |= tn_context_bit(before, after);
  tn_add_step(t->arena, atom, TN_STEP_ASSERT, contexts);
  return true;
}

// Returns false where it read only flags.
static bool translate_atom(translator *t, tn_fragment *atom) {
  if (accept(t, "\\Q")) lack(t, "\\Q");
  if (!accept(t, "(")) {
    if (!translate_assertion(t, atom)) *atom = tn_characters_fragment(t->arena, read_set(t));
    count_steps(t, atom->count);
    return true;
  }
  flags outer = t->flags;
  if (accept(t, "?") && !read_group_kind(t)) return false;
  *atom = translate_choices(t);
  if (!accept(t, ")")) refuse(t, "a '(' that is not closed");
  t->flags = outer;
  return true;
}

// -1 where there is none, as RE2 has it: "{01}" is plain text.
static int64_t read_count(const char **at) {
  size_t digits = strspn(*at, "0123456789");
  if (digits == 0 || digits > 9 || (digits > 1 && **at == '0')) return -1;
  *at += digits;
  return strtoll(*at - digits, NULL, 10);
}

// Reads *, +, ? or a count in braces, if that is next. No upper limit is -1.
static bool read_repeat(translator *t, tn_range *times) {
  const char *at = t->at + 1;
  if (*t->at == '{') {
    times->low = times->high = read_count(&at);
    if (*at == ',') {
      at++;
      times->high = read_count(&at);
    }
    if (times->low < 0 || *at++ != '}') return false;
  } else if (*t->at && strchr("*+?", *t->at)) {
    *times = (tn_range){*t->at == '+', *t->at == '?' ? 1 : -1};
  } else {
    return false;
  }
  t->at = at + (*at == '?');
  return true;
}

// Each copy beyond the fewest may be skipped, with all that follow it. Without an upper limit, the
// last one may also be taken again.
static void add_copies(translator *t, tn_fragment *to, tn_fragment atom, tn_range times) {
  bool loops = times.high < 0;
  int64_t copies = loops ? times.low + (times.low == 0) : times.high;
  if (copies < times.low || copies > MAX_REPEAT) refuse(t, "a repeat count out of range");
  int64_t size = (copies * atom.count) + (copies - times.low) + loops, end = to->count + size;
  count_steps(t, size > atom.count ? size - atom.count : 0);
  for (int64_t k = 0; k < copies; k++) {
    if (k >= times.low) tn_add_step(t->arena, to, TN_STEP_FORK, (int32_t)(end - to->count));
    tn_add_fragment(t->arena, to, atom);
  }
  if (loops) tn_add_step(t->arena, to, TN_STEP_FORK, -atom.count);
}

static tn_fragment translate_sequence(translator *t) {
  tn_fragment sequence = {0};
  while (*t->at && *t->at != ')' && *t->at != '|') {
    tn_range times;
    if (read_repeat(t, &times)) refuse(t, "a repeat of nothing, or of a repeat");
    tn_fragment atom = {0};
    if (translate_atom(t, &atom))
      add_copies(t, &sequence, atom, read_repeat(t, &times) ? times : (tn_range){1, 1});
  }
  return sequence;
}

static tn_fragment translate_choices(translator *t) {
  if (++t->depth > MAX_DEPTH) lack(t, "such deep nesting");
  tn_choices choices = {0};
  do {
    if (choices.count) count_steps(t, 2);
    tn_fragment choice = translate_sequence(t);
    TN_PUSH(t->arena, choices, choice);
  } while (accept(t, "|"));
  t->depth--;
  return tn_any_of(t->arena, choices);
}

tn_fragment tn_translate_pattern(tn_builder *b, const char *re2) {
  translator t = {b, b->graph->arena, .at = re2};
  tn_fragment steps = translate_choices(&t);
  if (*t.at) refuse(&t, "a ')' that closes nothing");
  return steps;
}
