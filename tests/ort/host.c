// The least of a program that was linked with ONNX Runtime: host MODEL prints y for x = 2.
#include <stdio.h>
#include <stdlib.h>

#include "ort/table.h"

const tn_ort_base *OrtGetApiBase(void);

static const tn_ort_table *api;

static void require(OrtStatus *status) {
  if (!status) return;
  fprintf(stderr, "%s\n", api->GetErrorMessage(status));
  exit(EXIT_FAILURE);
}

int main(int argc, char **argv) {
  api = OrtGetApiBase()->GetApi(1);
  OrtEnv *env;
  OrtSession *session;
  OrtMemoryInfo *cpu;
  OrtValue *input, *output = NULL;
  float x = 2, *y;
  require(api->CreateEnv(ORT_LOGGING_LEVEL_WARNING, "host", &env));
  require(api->CreateSession(env, argv[argc - 1], NULL, &session));
  require(api->CreateCpuMemoryInfo(OrtDeviceAllocator, OrtMemTypeDefault, &cpu));
  require(api->CreateTensorWithDataAsOrtValue(cpu, &x, sizeof x, &(int64_t){1}, 1, 1, &input));
  require(api->Run(session, NULL, &(const char *){"x"}, (const OrtValue **)&input, 1,
                   &(const char *){"y"}, 1, &output));
  require(api->GetTensorMutableData(output, (void **)&y));
  printf("%g\n", *y);
  return EXIT_SUCCESS;
}
