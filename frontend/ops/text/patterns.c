// RE2's syntax, translated for the C library's regcomp().
//
// Whether a whole text matches depends neither on greed nor on captures, so those are dropped.
// Every character becomes a set, and every set an expression over bytes, so that no locale matters.
#include "frontend/ops/text/patterns.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "frontend/ops/text/characters.h"

enum {
  MAX_REPEAT = 1000,  // RE2's own limit.
  MAX_ATOMS = 2000,   // Once regcomp() has spelled out the repeats.
  MAX_DEPTH = 100,
  KELVIN_SIGN = 0x212a,
  LONG_S = 0x17f,
};

typedef struct flags {
  bool ignores_case;
  bool dot_takes_newline;
} flags;

typedef struct translator {
  tn_builder *b;
  tn_arena *arena;
  const char *at;
  tn_text out;
  flags flags;
  int depth;
  int64_t atoms;
  int assertions;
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
  if (c == 'p' || c == 'P' || c == 'C') lack(t, "\\p, \\P or \\C");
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
    if (negated) named = tn_characters_complement(t->arena, named);
    for (int i = 0; i < named.count; i++) TN_PUSH(t->arena, *set, named.items[i]);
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

static void translate_choices(translator *t);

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
      case 'm': lack(t, "(?m)");
      default: refuse(t, "a look-ahead or an unknown flag");
    }
  }
  return true;
}

static bool translate_assertion(translator *t) {
  static const char *const spellings[][2] = {{"^", "\\`"},   {"\\A", "\\`"}, {"$", "\\'"},
                                             {"\\z", "\\'"}, {"\\b", "\\b"}, {"\\B", "\\B"}};
  for (int k = 0; k < TN_COUNT_OF(spellings); k++) {
    if (!accept(t, spellings[k][0])) continue;
    tn_text_printf(&t->out, "%s", spellings[k][1]);
    t->assertions++;
    return true;
  }
  return false;
}

// Returns false where it read only flags.
static bool translate_atom(translator *t) {
  t->atoms++;
  if (translate_assertion(t)) return true;
  if (accept(t, "\\Q")) lack(t, "\\Q");
  if (!accept(t, "(")) {
    tn_characters_print(&t->out, read_set(t));
    return true;
  }
  flags outer = t->flags;
  if (accept(t, "?") && !read_group_kind(t)) return false;
  translate_choices(t);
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

static void translate_repeated(translator *t) {
  tn_range times;
  if (read_repeat(t, &times)) refuse(t, "a repeat of nothing, or of a repeat");
  int64_t atoms_before = t->atoms;
  int assertions_before = t->assertions;
  if (!translate_atom(t) || !read_repeat(t, &times)) return;
  int64_t copies = times.high < 0 ? times.low : times.high;
  if (copies < times.low || copies > MAX_REPEAT) refuse(t, "a repeat count out of range");
  // glibc loses an assertion's meaning where it copies the expression around it.
  if (t->assertions != assertions_before) lack(t, "an assertion under a repeat");
  t->atoms += (t->atoms - atoms_before) * copies;
  tn_text_printf(&t->out, "{%d,", (int)times.low);
  if (times.high >= 0) tn_text_printf(&t->out, "%d", (int)times.high);
  tn_text_printf(&t->out, "}");
}

static void translate_choices(translator *t) {
  if (++t->depth > MAX_DEPTH) lack(t, "such deep nesting");
  tn_text_printf(&t->out, "(");
  while (*t->at && *t->at != ')') {
    if (accept(t, "|"))
      tn_text_printf(&t->out, "|");
    else
      translate_repeated(t);
    if (t->atoms > MAX_ATOMS) lack(t, "so many characters and repeats");
  }
  tn_text_printf(&t->out, ")");
  t->depth--;
}

const char *tn_translate_pattern(tn_builder *b, const char *re2) {
  translator t = {b, b->graph->arena, re2, .out.arena = b->graph->arena};
  translate_choices(&t);
  if (*t.at) refuse(&t, "a ')' that closes nothing");
  return tn_arena_format(t.arena, "\\`%s\\'", tn_text_string(&t.out));
}
