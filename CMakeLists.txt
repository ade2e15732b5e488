cmake_minimum_required(VERSION 3.21)
project(tenon VERSION 0.1.0 LANGUAGES C)

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

option(TENON_WERROR "Treat warnings as errors" OFF)
option(TENON_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)
option(TENON_TESTS "Build the C tests and examples" OFF)

# The evaluator must round each operation as written.
add_compile_options(-Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wvla
                    -ffp-contract=off)
add_compile_definitions(_GNU_SOURCE TENON_VERSION="${PROJECT_VERSION}")
include_directories(${PROJECT_SOURCE_DIR})
if(TENON_WERROR)
  add_compile_options(-Werror)
endif()
if(TENON_SANITIZE)
  add_compile_options(-fsanitize=address,undefined -fno-sanitize-recover=all
                      -fno-omit-frame-pointer)
  add_link_options(-fsanitize=address,undefined)
endif()

# Every C file below the calling folder, as the static library tn_<name>.
function(tenon_library name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
  add_library(tn_${name} STATIC ${sources})
  target_link_libraries(tn_${name} PUBLIC ${ARGN})
endfunction()

foreach(folder base runtime ir frontend passes codegen driver check cli bench)
  add_subdirectory(${folder})
endforeach()

if(TENON_TESTS)
  enable_testing()
  add_subdirectory(examples)
  add_subdirectory(tests)
endif()
