# For this machine alone, so it is no part of the default build.
add_library(bench_probes MODULE EXCLUDE_FROM_ALL probes.c)
target_compile_options(bench_probes PRIVATE -O2 -march=native -ffp-contract=fast)
set_target_properties(bench_probes PROPERTIES C_VISIBILITY_PRESET default)
