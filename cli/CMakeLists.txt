find_library(CJSON_LIBRARY cjson REQUIRED)
find_library(ZIP_LIBRARY zip REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.c)
add_executable(tenon ${sources})
target_link_libraries(tenon tn_check tn_driver tn_runtime ${CJSON_LIBRARY} ${ZIP_LIBRARY} m)
set_target_properties(tenon PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
