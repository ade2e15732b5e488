find_program(LLVM_CONFIG NAMES llvm-config-19 llvm-config-20 llvm-config-21 llvm-config-22
                               llvm-config REQUIRED)
function(ask_llvm variable)
  execute_process(COMMAND ${LLVM_CONFIG} ${ARGN} OUTPUT_VARIABLE answer
                  OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
  set(${variable} ${answer} PARENT_SCOPE)
endfunction()

ask_llvm(llvm_version --version)
ask_llvm(llvm_includedir --includedir)
if(llvm_version VERSION_LESS 19)
  message(FATAL_ERROR "Tenon needs LLVM 19 or newer, and ${LLVM_CONFIG} is ${llvm_version}. "
                      "Name another with -DLLVM_CONFIG=...")
endif()
if(TENON_PORTABLE)
  ask_llvm(llvm_libdir --libdir)
  ask_llvm(llvm_libfiles --link-static --libnames passes x86codegen aarch64codegen)
  separate_arguments(llvm_libfiles)
  list(TRANSFORM llvm_libfiles PREPEND ${llvm_libdir}/)
  find_library(ZLIB_LIBRARY z REQUIRED)
  find_library(ZSTD_LIBRARY zstd REQUIRED)
  list(APPEND llvm_libfiles ${ZLIB_LIBRARY} ${ZSTD_LIBRARY} -l:libstdc++.a ${CMAKE_DL_LIBS} rt)
else()
  ask_llvm(llvm_libfiles --link-shared --libfiles)
  # Debian names a link from its development package, which dpkg-shlibdeps cannot make a dependency.
  file(REAL_PATH ${llvm_libfiles} llvm_libfiles)
endif()
find_package(Threads REQUIRED)

tenon_library(codegen tn_plan ${llvm_libfiles} Threads::Threads m)
target_include_directories(tn_codegen SYSTEM PRIVATE ${llvm_includedir})
