cmake_minimum_required(VERSION 3.21)

set(header ${CMAKE_CURRENT_LIST_DIR}/runtime/tenon.h)
file(STRINGS ${header} version REGEX "^#define TENON_VERSION_(MAJOR|MINOR|PATCH) ")
list(TRANSFORM version REPLACE ".* " "")
list(JOIN version . version)
project(tenon VERSION ${version} LANGUAGES C)

include(CMakeDependentOption)
include(GNUInstallDirs)

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
if(PROJECT_IS_TOP_LEVEL)
  set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
  if(NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE RelWithDebInfo)
  endif()
endif()

option(TENON_COMPILER "Build the compiler too, with LLVM and protobuf-c" ${PROJECT_IS_TOP_LEVEL})
cmake_dependent_option(TENON_CUSTOM_OPERATORS "Let the runtime call C functions, with libffi" ON
                       "NOT TENON_COMPILER" ON)
option(TENON_INSTALL "Add the rules for installing and packaging" ${PROJECT_IS_TOP_LEVEL})
option(TENON_PORTABLE "Link LLVM and every other library but the C library statically" OFF)
option(TENON_WERROR "Treat warnings as errors" OFF)
option(TENON_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)
cmake_dependent_option(TENON_FUZZ "Instrument for libFuzzer, which needs clang" OFF TENON_SANITIZE OFF)
cmake_dependent_option(TENON_TESTS "Build the C tests and examples" OFF TENON_COMPILER OFF)
cmake_dependent_option(TENON_PYTHON "Build the Python package" OFF TENON_COMPILER OFF)

# pip must install no system package, so it says which are missing, all at once. It goes on, since
# the user may have told CMake of a copy elsewhere.
if(SKBUILD AND NOT TENON_PORTABLE)
  execute_process(COMMAND ${PROJECT_SOURCE_DIR}/scripts/install-packages --list build extension
                  OUTPUT_VARIABLE missing OUTPUT_STRIP_TRAILING_WHITESPACE)
  if(missing)
    message(WARNING "Tenon needs system packages that were not found. On Debian or Ubuntu:\n"
                    "  sudo apt-get install ${missing}")
  endif()
endif()

# The evaluator must round each operation as written.
add_compile_options(-Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wvla
                    -ffp-contract=off)
add_compile_definitions(_GNU_SOURCE)
include_directories(BEFORE ${PROJECT_SOURCE_DIR})
if(TENON_WERROR)
  add_compile_options(-Werror)
endif()
if(TENON_SANITIZE)
  add_compile_options(-fsanitize=address,undefined -fno-sanitize-recover=all
                      -fno-omit-frame-pointer)
  add_link_options(-fsanitize=address,undefined)
endif()
if(TENON_FUZZ)
  # gcc defines the macro by itself.
  add_compile_options(-fsanitize=fuzzer-no-link -D__SANITIZE_ADDRESS__
                      -Wno-missing-field-initializers)
endif()

if(TENON_PORTABLE)
  include(cmake/portable.cmake)
endif()

include(cmake/libraries.cmake)
add_subdirectory(runtime)
if(TENON_COMPILER)
  foreach(folder base ir plan frontend passes codegen driver check explain opener ort cli bench)
    add_subdirectory(${folder})
  endforeach()
endif()

if(TENON_PYTHON)
  add_subdirectory(python)
endif()

if(TENON_TESTS)
  enable_testing()
  add_subdirectory(examples)
  add_subdirectory(tests)
endif()

if(TENON_INSTALL)
  include(cmake/install.cmake)
  if(PROJECT_IS_TOP_LEVEL)
    include(cmake/debian.cmake)
  endif()
endif()
