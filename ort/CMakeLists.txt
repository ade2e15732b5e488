# libonnxruntime.so.1. It has a folder of its own, so that no program finds it unless told to. A link
# there leads to the `tenon` program.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
add_library(tenon_ort SHARED ${sources})
target_link_libraries(tenon_ort PRIVATE tn_opener ${CMAKE_DL_LIBS})

# A binary asks for OrtGetApiBase under the version of the release that it was linked with. The
# loader wants that version to exist, and then takes a symbol that has none.
set(versions "")
foreach(minor RANGE 63)
  foreach(patch RANGE 9)
    string(APPEND versions "VERS_1.${minor}.${patch} {};\n")
  endforeach()
endforeach()
set(script ${CMAKE_CURRENT_BINARY_DIR}/versions.map)
file(CONFIGURE OUTPUT ${script} CONTENT "${versions}")
# RunAsync's thread may still be leaving the library when the host unloads it.
target_link_options(tenon_ort PRIVATE LINKER:--version-script=${script},--exclude-libs,ALL
                    LINKER:--as-needed,-z,nodelete)

set(folder ${PROJECT_BINARY_DIR}/onnxruntime)
set_target_properties(tenon_ort PROPERTIES OUTPUT_NAME onnxruntime SOVERSION 1 LINK_DEPENDS ${script}
                                           LIBRARY_OUTPUT_DIRECTORY ${folder})
file(MAKE_DIRECTORY ${folder})
file(CREATE_LINK ../tenon ${folder}/tenon SYMBOLIC)
