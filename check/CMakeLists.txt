tenon_library(check tn_driver tn_runtime)

# Each finding's folder gets this script, so the program holds its bytes.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS report/reproduce.py)
file(READ report/reproduce.py script HEX)
string(REGEX REPLACE "(..)" "0x\\1," script ${script})
file(CONFIGURE OUTPUT reproduce.inc CONTENT "${script}\n")
target_include_directories(tn_check PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
