find_library(CJSON_LIBRARY cjson REQUIRED)
find_library(ZIP_LIBRARY zip REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(tn_commands OBJECT ${sources})
target_link_libraries(tn_commands PUBLIC tn_check ${CJSON_LIBRARY} ${ZIP_LIBRARY} m)
add_executable(tenon)
target_link_libraries(tenon tn_commands)
set_target_properties(tenon PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
