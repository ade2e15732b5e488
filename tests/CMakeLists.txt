# Each tests/FOLDER/NAME_test.c is a cmocka program, linked with the library of FOLDER.
find_library(CMOCKA_LIBRARY cmocka REQUIRED)

file(GLOB programs CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} */*_test.c)
file(GLOB support CONFIGURE_DEPENDS support/*.c)
add_library(tn_test_support STATIC ${support})
target_link_libraries(tn_test_support PUBLIC tn_base ${CMOCKA_LIBRARY})
target_compile_definitions(tn_test_support PUBLIC TN_TESTS_DIR="${CMAKE_CURRENT_SOURCE_DIR}")

foreach(program ${programs})
  string(REGEX REPLACE "\\.c$" "" name ${program})
  string(REPLACE "/" "_" name ${name})
  add_executable(${name} ${program})
  target_link_libraries(${name} tn_test_support)
  foreach(library check driver codegen passes frontend ir runtime)
    if(TARGET tn_${library})
      target_link_libraries(${name} tn_${library})
    endif()
  endforeach()
  add_test(NAME ${name} COMMAND ${name})
endforeach()

# The runtime again, under ThreadSanitizer, which cannot be combined with the others.
if(NOT TENON_SANITIZE)
  file(GLOB_RECURSE runtime_sources CONFIGURE_DEPENDS ../runtime/*.c)
  list(FILTER runtime_sources EXCLUDE REGEX "/runtime/custom/[^/]*$")
  add_executable(crowd runtime/crowd.c ${runtime_sources} $<TARGET_OBJECTS:tn_runtime_base>)
  target_compile_options(crowd PRIVATE -O1 -fsanitize=thread)
  target_link_libraries(crowd m -pthread -fsanitize=thread)
endif()

add_executable(hardened runtime/hardened.c)

add_subdirectory(parsers)

add_executable(fenced_run codegen/fenced_run.c)
target_link_libraries(fenced_run tn_test_support tn_runtime)

# That and the command again, with AMX emulated where the CPU lacks it.
add_executable(amx_tenon)
target_link_libraries(amx_tenon tn_commands)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  foreach(program fenced_run amx_tenon)
    target_sources(${program} PRIVATE targets/amx_emulator.c)
    target_link_options(${program} PRIVATE
                        LINKER:--wrap=tn_this_cpu,--wrap=tn_claim_amx,--wrap=pthread_sigmask)
  endforeach()
endif()

add_executable(importer operators/importer.c)
target_link_libraries(importer tn_frontend)

target_link_libraries(driver_api_test tenon_compiler)

add_library(custom_functions MODULE custom/functions.c)
target_link_libraries(custom_functions m)
target_compile_options(custom_functions PRIVATE -Wno-missing-prototypes)
set_target_properties(custom_functions PROPERTIES C_VISIBILITY_PRESET default)

if(NOT TENON_SANITIZE) # Its programs are static, and emulated.
  add_subdirectory(targets)
endif()

# The command with the deliberate faults of faults/faults.h.
file(GLOB faults CONFIGURE_DEPENDS faults/*.c)
add_executable(faulty_tenon ${faults})
target_link_libraries(faulty_tenon tn_commands)
foreach(file ${faults})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${file})
  file(STRINGS ${file} lines REGEX "^TN_WRAP")
  foreach(line ${lines})
    string(REGEX REPLACE "^TN_WRAP\\([^,]+, ([a-z_]+),.*" "\\1" name "${line}")
    target_link_options(faulty_tenon PRIVATE LINKER:--wrap=${name})
  endforeach()
endforeach()

file(GLOB_RECURSE pass_tests CONFIGURE_DEPENDS passes/*.tir)
add_test(NAME passes_files COMMAND tenon opt --test ${pass_tests})

# ort/test_linking.py builds it. This gives clang-tidy its flags.
add_library(ort_host OBJECT EXCLUDE_FROM_ALL ort/host.c)
