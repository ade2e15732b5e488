# For this machine alone, so it is no part of the default build.
add_library(bench_probes MODULE EXCLUDE_FROM_ALL probes.c)
target_compile_options(bench_probes PRIVATE -O2 -march=native -ffp-contract=fast)
set_target_properties(bench_probes PROPERTIES C_VISIBILITY_PRESET default)

add_executable(host_tenon EXCLUDE_FROM_ALL host/host.c host/tenon.c)
target_link_libraries(host_tenon tenon_rt)
add_executable(host_tenon_intact EXCLUDE_FROM_ALL host/host.c host/tenon.c)
target_compile_definitions(host_tenon_intact PRIVATE MODEL_FLAGS=TENON_ASSUME_INTACT)
target_link_libraries(host_tenon_intact tenon_rt)
add_executable(host_onnxruntime EXCLUDE_FROM_ALL host/host.c host/onnxruntime.c)
target_link_libraries(host_onnxruntime ${CMAKE_DL_LIBS})
add_executable(host_calls EXCLUDE_FROM_ALL host/calls.c)
target_link_libraries(host_calls ${CMAKE_DL_LIBS})
