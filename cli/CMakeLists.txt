find_library(CJSON_LIBRARY cjson REQUIRED)
find_library(ZIP_LIBRARY zip REQUIRED)
if(TENON_PORTABLE)
  list(APPEND ZIP_LIBRARY ${ZLIB_LIBRARY})
endif()

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
add_library(tn_commands OBJECT ${sources})
target_link_libraries(tn_commands PUBLIC tn_check tn_explain ${CJSON_LIBRARY} ${ZIP_LIBRARY} m)
add_executable(tenon)
target_link_libraries(tenon tn_commands)
set_target_properties(tenon PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
target_link_options(tenon PRIVATE LINKER:--build-id)  # By which the cache tells builds apart.
add_executable(tenon::tenon ALIAS tenon)

# The program writes its own man page and completion, from the tables that it parses with.
if(NOT CMAKE_CROSSCOMPILING)
  set(share ${PROJECT_BINARY_DIR}/share)
  add_custom_command(
    OUTPUT ${share}/tenon.1 ${share}/tenon.bash
    COMMAND ${CMAKE_COMMAND} -E make_directory ${share}
    COMMAND tenon --man > ${share}/tenon.1
    COMMAND tenon --completion > ${share}/tenon.bash
    DEPENDS tenon)
  add_custom_target(tenon_manual ALL DEPENDS ${share}/tenon.1 ${share}/tenon.bash)
endif()
