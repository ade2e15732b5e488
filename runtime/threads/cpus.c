// Reads with plain descriptors, because stdio would take memory that is not the caller's.
#include "runtime/threads/cpus.h"

#include <fcntl.h>
#include <limits.h>
#include <sched.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

// The text is empty where the file cannot be read.
static void read_text(const char *folder, const char *name, char *text, size_t room) {
  char path[PATH_MAX];
  bool fits = snprintf(path, sizeof path, "%s/%s", folder, name) < (int)sizeof path;
  int descriptor = fits ? open(path, O_RDONLY | O_CLOEXEC) : -1;
  ssize_t size = descriptor < 0 ? 0 : read(descriptor, text, room - 1);
  text[size > 0 ? size : 0] = '\0';
  if (descriptor >= 0) close(descriptor);
}

// Version 2 of control groups has "QUOTA PERIOD" in one file, and version 1 a file for each.
static int quota_of(const char *group, bool is_unified) {
  char text[64], *rest;
  read_text(group, is_unified ? "cpu.max" : "cpu.cfs_quota_us", text, sizeof text);
  long long quota = strtoll(text, &rest, 10);
  if (quota <= 0) return TN_MAX_THREADS;
  if (!is_unified) read_text(group, "cpu.cfs_period_us", rest = text, sizeof text);
  long long period = strtoll(rest, NULL, 10);
  if (period <= 0 || quota / period >= TN_MAX_THREADS) return TN_MAX_THREADS;
  return (int)(quota / period) + (quota % period != 0);
}

// A container may see its own group at the top, under none of the path's names.
static int quota_along(const char *root, const char *path, bool is_unified) {
  char group[PATH_MAX];
  int top = snprintf(group, sizeof group, "%s/sys/fs/cgroup%s", root, is_unified ? "" : "/cpu");
  if (top >= (int)sizeof group) return TN_MAX_THREADS;
  snprintf(group + top, sizeof group - (size_t)top, "%s", path);
  for (int least = TN_MAX_THREADS;;) {
    int quota = quota_of(group, is_unified);
    if (quota < least) least = quota;
    char *last_step = strrchr(group + top, '/');
    if (!last_step) return least;
    *last_step = '\0';
  }
}

static bool lists_cpu(char *controllers) {
  while (controllers)
    if (strcmp(strsep(&controllers, ","), "cpu") == 0) return true;
  return false;
}

int tn_cpu_quota(const char *root) {
  char text[PATH_MAX];
  read_text(root, "proc/self/cgroup", text, sizeof text);
  int least = TN_MAX_THREADS;
  for (char *lines = text; lines;) {
    char *line = strsep(&lines, "\n");  // NUMBER:CONTROLLERS:PATH
    strsep(&line, ":");
    char *controllers = strsep(&line, ":");
    if (!line) continue;
    bool is_unified = !*controllers;
    int quota = is_unified || lists_cpu(controllers) ? quota_along(root, line, is_unified) : least;
    if (quota < least) least = quota;
  }
  return least;
}

int tn_default_threads(void) {
  cpu_set_t sets[8];  // Room for as many CPUs as Linux supports.
  if (sched_getaffinity(0, sizeof sets, sets) != 0) return 1;
  int count = CPU_COUNT_S(sizeof sets, sets), quota = tn_cpu_quota("");
  return count < quota ? count : quota;
}
