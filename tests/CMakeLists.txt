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

add_executable(importer operators/importer.c)
target_link_libraries(importer tn_frontend)
