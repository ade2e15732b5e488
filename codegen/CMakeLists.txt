find_program(LLVM_CONFIG NAMES llvm-config-19 llvm-config-20 llvm-config-21 llvm-config-22
                               llvm-config REQUIRED)
foreach(query version includedir libfiles)
  execute_process(COMMAND ${LLVM_CONFIG} --link-shared --${query} OUTPUT_VARIABLE llvm_${query}
                  OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
endforeach()
if(llvm_version VERSION_LESS 19)
  message(FATAL_ERROR "Tenon needs LLVM 19 or newer, and ${LLVM_CONFIG} is ${llvm_version}. "
                      "Name another with -DLLVM_CONFIG=...")
endif()
# Debian names a link from its development package, which dpkg-shlibdeps cannot make a dependency.
file(REAL_PATH ${llvm_libfiles} llvm_libfiles)
find_package(Threads REQUIRED)

tenon_library(codegen tn_plan ${llvm_libfiles} Threads::Threads m)
target_include_directories(tn_codegen SYSTEM PRIVATE ${llvm_includedir})
