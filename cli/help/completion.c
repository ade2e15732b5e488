// cli/help/completion.c: completion for bash. Wherever it offers nothing, bash offers paths.
#include <string.h>

#include "cli/help/help.h"

static bool is_choice(const char *value) {
  return strchr(value, '|') && !strchr(value, '=');
}

static bool is_path(const char *value) {
  const char *point = strrchr(value, '.');
  return strstr(value, "FILE") || strstr(value, "PATH") || strstr(value, "DIR") ||
         strstr(value, "CMD") || (point && point[1] >= 'a' && point[1] <= 'z');
}

static void put_values(const char *value) {
  if (strncmp(value, "CPU", 3) == 0) {
    printf("native");
    for (uint32_t target = 0; target <= UINT8_MAX; target++)
      if (tn_target_features(target)) printf(" %s", tn_target_name(target));
  } else if (strcmp(value, "LEVEL") == 0) {
    printf("0 1 2 3");
  } else if (is_choice(value)) {
    for (; *value; value++) putchar(*value == '|' ? ' ' : *value);
  }
}

static void put_command(const tn_command *command) {
  printf("    %s)\n      case $previous in\n", command->name);
  for (const tn_flag *f = NULL; (f = tn_next_flag(command, f));) {
    if (!f->value) continue;
    printf("        %s) ", f->name);
    if (is_path(f->value)) {
      printf("return ;;\n");
    } else {
      printf("words='");
      put_values(f->value);
      printf("' ;;\n");
    }
  }
  printf("        *) [[ $word == -* ]] || return; words='");
  for (const tn_flag *f = NULL; (f = tn_next_flag(command, f));) printf("%s ", f->name);
  printf("' ;;\n      esac ;;\n");
}

void tn_print_bash_completion(void) {
  printf(
      "# Made by `tenon --completion`.\n"
      "_tenon() {\n"
      "  local word=${COMP_WORDS[COMP_CWORD]} previous=${COMP_WORDS[COMP_CWORD - 1]}\n"
      "  local command=${COMP_WORDS[1]} words=\n"
      "  COMPREPLY=()\n"
      "  # bash cuts --flag=value into three words.\n"
      "  [[ $word == = ]] && word=\n"
      "  [[ $previous == = ]] && previous=${COMP_WORDS[COMP_CWORD - 2]}\n"
      "  ((COMP_CWORD == 1)) && command=help\n"
      "  case $command in\n"
      "    help) words='");
  for (int k = 0; k < tn_all_commands.count; k++) printf("%s ", tn_all_commands.items[k].name);
  printf("help --help --version --man --completion' ;;\n");
  for (int k = 0; k < tn_all_commands.count; k++) put_command(&tn_all_commands.items[k]);
  printf(
      "  esac\n"
      "  compopt +o default 2>/dev/null\n"
      "  mapfile -t COMPREPLY < <(compgen -W \"$words\" -- \"$word\")\n"
      "}\n"
      "complete -o default -F _tenon tenon\n");
}
