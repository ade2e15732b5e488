// What one Run costs a C program, from making the inputs' values to releasing the outputs.
//
//   calls LIBRARY MODEL PORTS ROWS
//
// The model takes x0, x1... of float32[ROWS, 4] and gives y0, y1... bench/library.py runs this.
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "ort/table.h"

enum { MOST_PORTS = 3, FLOAT32 = 1, ERRORS_ONLY = 3 };

static const tn_ort_table *api;

static void require(const OrtStatus *status) {
  if (!status) return;
  fprintf(stderr, "%s\n", api->GetErrorMessage(status));
  exit(EXIT_FAILURE);
}

static double seconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (double)now.tv_sec + ((double)now.tv_nsec / 1e9);
}

static void call(OrtSession *session, const OrtMemoryInfo *cpu, float *x, int64_t rows,
                 size_t ports) {
  static const char *const input_names[] = {"x0", "x1", "x2"}, *const output_names[] = {"y0", "y1",
                                                                                        "y2"};
  OrtValue *inputs[MOST_PORTS], *outputs[MOST_PORTS] = {0};
  for (size_t k = 0; k < ports; k++)
    require(api->CreateTensorWithDataAsOrtValue(cpu, x, (size_t)rows * 4 * sizeof *x,
                                                (int64_t[]){rows, 4}, 2, FLOAT32, &inputs[k]));
  require(api->Run(session, NULL, input_names, (const OrtValue **)inputs, ports, output_names,
                   ports, outputs));
  for (size_t k = 0; k < ports; k++) {
    api->ReleaseValue(inputs[k]);
    api->ReleaseValue(outputs[k]);
  }
}

int main(int argc, char **argv) {
  void *library = argc == 5 ? dlopen(argv[1], RTLD_NOW) : NULL;
  if (!library) return EXIT_FAILURE;
  api = ((const tn_ort_base *(*)(void))(intptr_t)dlsym(library, "OrtGetApiBase"))()->GetApi(1);
  size_t ports = strtoul(argv[3], NULL, 10);
  int64_t rows = strtol(argv[4], NULL, 10);
  if (ports > MOST_PORTS) return EXIT_FAILURE;
  OrtEnv *env;
  OrtSessionOptions *options;
  OrtSession *session;
  OrtMemoryInfo *cpu;
  require(api->CreateEnv(ERRORS_ONLY, "bench", &env));
  require(((OrtStatus * (*)(OrtEnv *))(intptr_t)api->DisableTelemetryEvents)(env));
  require(api->CreateSessionOptions(&options));
  require(api->SetIntraOpNumThreads(options, 1));
  require(api->CreateSession(env, argv[2], options, &session));
  require(api->CreateCpuMemoryInfo(OrtDeviceAllocator, OrtMemTypeDefault, &cpu));
  float *x = calloc((size_t)rows * 4, sizeof *x);
  for (int round = 0; x && round < 7; round++) {
    int calls = 0;
    double start = seconds();
    for (; calls % 16 || seconds() < start + 0.03; calls++) call(session, cpu, x, rows, ports);
    printf("%g\n", (seconds() - start) / calls * 1e6);
  }
  free(x);
  return EXIT_SUCCESS;
}
