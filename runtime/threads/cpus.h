// runtime/threads/cpus.h: how many threads are worth having.
#ifndef TENON_RUNTIME_THREADS_CPUS_H
#define TENON_RUNTIME_THREADS_CPUS_H

enum { TN_MAX_THREADS = 1024 };

// The CPUs that the calling thread may run on, or its container's quota where that is less.
int tn_default_threads(void);

// The tightest quota of the process's control groups and their ancestors, in CPUs, rounded up;
// TN_MAX_THREADS without one. `root` goes before /proc and /sys.
int tn_cpu_quota(const char *root);

#endif
