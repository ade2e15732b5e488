find_package(Threads REQUIRED)
find_path(XXHASH_INCLUDE_DIR xxhash.h REQUIRED)

# A member of the static library: the objects merged into one, so that it defines no global name
# but tenon_*.
function(merge_objects name)
  list(TRANSFORM ARGN REPLACE ".+" "$<TARGET_OBJECTS:\\0>" OUTPUT_VARIABLE objects)
  add_custom_command(
    OUTPUT ${name}
    COMMAND ${CMAKE_C_COMPILER} -r -nostdlib -o ${name} ${objects}
    COMMAND ${CMAKE_OBJCOPY} --localize-hidden ${name}
    DEPENDS ${ARGN} ${objects}
    COMMAND_EXPAND_LISTS)
  target_sources(tenon_rt_static PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/${name})
endfunction()

# Merging needs machine code, whatever an enclosing project prefers.
set(CMAKE_INTERPROCEDURAL_OPTIMIZATION OFF)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.c)
list(FILTER sources EXCLUDE REGEX "^(error.c|custom/)")
add_library(tn_runtime_core OBJECT ${sources})
# A copy, because its folder may hold the headers of another C library than this compiler's.
configure_file(${XXHASH_INCLUDE_DIR}/xxhash.h xxhash/xxhash.h COPYONLY)
target_include_directories(tn_runtime_core SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/xxhash)
include(CheckCCompilerFlag)
check_c_compiler_flag(-mavx2 TENON_HAS_AVX2_FLAG)
if(TENON_HAS_AVX2_FLAG)
  set_source_files_properties(load/hash_avx2.c builtins/simd/avx2.c PROPERTIES COMPILE_OPTIONS -mavx2)
  set_source_files_properties(builtins/simd/avx512.c PROPERTIES COMPILE_OPTIONS
                                                                "-mavx512f;-mavx512dq;-mavx512vl")
endif()
add_library(tn_runtime_error OBJECT error.c)
# Of base, only what describes values and CPUs.
add_library(
  tn_runtime_base OBJECT ../base/system/cpu.c ../base/values/datum.c ../base/values/dtype.c
                         ../base/values/element.c ../base/values/float_format.c
                         ../base/values/strings.c)
target_include_directories(tn_runtime_base SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/xxhash)

add_library(tenon_rt_static STATIC)
merge_objects(tenon_rt.o tn_runtime_core tn_runtime_error tn_runtime_base)
target_link_libraries(tenon_rt_static PRIVATE Threads::Threads m)
tenon_public_library(tenon_rt_static runtime_static tenon_rt tenon.h)

set(parts tn_runtime_core tn_runtime_error)
set(libraries Threads::Threads m)
if(TENON_CUSTOM_OPERATORS)
  find_path(FFI_INCLUDE_DIR ffi.h)
  find_library(FFI_LIBRARY ffi)
  if(NOT FFI_INCLUDE_DIR OR NOT FFI_LIBRARY)
    message(FATAL_ERROR "libffi was not found. Install it, or build the runtime alone with "
                        "-DTENON_COMPILER=OFF -DTENON_CUSTOM_OPERATORS=OFF")
  endif()
  add_library(tn_runtime_custom OBJECT custom/call.c custom/register.c)
  target_include_directories(tn_runtime_custom SYSTEM PRIVATE ${FFI_INCLUDE_DIR})
  # A member of its own, which a linker leaves out of a program that registers no function.
  merge_objects(tenon_rt_custom.o tn_runtime_custom tn_runtime_error)
  list(APPEND parts tn_runtime_custom)
  list(APPEND libraries ${FFI_LIBRARY} ${CMAKE_DL_LIBS})
endif()

add_library(tenon_rt SHARED)
target_link_libraries(tenon_rt PRIVATE ${parts} tn_runtime_base ${libraries})
tenon_public_library(tenon_rt runtime tenon_rt tenon.h)

if(TENON_COMPILER)
  add_library(tn_runtime STATIC)
  target_link_libraries(tn_runtime PRIVATE ${parts} PUBLIC tn_base ${libraries})
endif()
