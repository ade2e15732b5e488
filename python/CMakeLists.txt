# The package is assembled in this folder's build folder, from where tests import it.
find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)

file(GLOB sources CONFIGURE_DEPENDS binding/*.c)
add_library(tenon_python MODULE ${sources})
target_compile_definitions(tenon_python PRIVATE Py_LIMITED_API=0x030B0000)
target_link_libraries(tenon_python PRIVATE tn_opener Python::Module)
# The runtime's own names stay inside, so that another copy of it can share the process.
target_link_options(tenon_python PRIVATE LINKER:--exclude-libs,ALL)
set(package ${CMAKE_CURRENT_BINARY_DIR}/tenon)
set_target_properties(tenon_python PROPERTIES PREFIX "" OUTPUT_NAME _runtime SUFFIX .abi3.so
                                              LIBRARY_OUTPUT_DIRECTORY ${package})
add_dependencies(tenon_python tenon)

file(GLOB modules CONFIGURE_DEPENDS tenon/*.py tenon/*.pyi tenon/py.typed)
file(MAKE_DIRECTORY ${package})
foreach(file ${modules} ${CMAKE_CURRENT_SOURCE_DIR}/tenon/_stand_in ${PROJECT_BINARY_DIR}/tenon)
  cmake_path(GET file FILENAME name)
  file(CREATE_LINK ${file} ${package}/${name} SYMBOLIC)
endforeach()
file(GLOB adapters CONFIGURE_DEPENDS ../adapters/*.py ../adapters/tenon_serving tenon/adapters/*.py)
file(MAKE_DIRECTORY ${package}/adapters)
foreach(file ${adapters})
  cmake_path(GET file FILENAME name)
  file(CREATE_LINK ${file} ${package}/adapters/${name} SYMBOLIC)
endforeach()

if(SKBUILD)
  set(in_the_wheel COMPONENT python EXCLUDE_FROM_ALL)
  install(TARGETS tenon_python tenon DESTINATION tenon ${in_the_wheel})
  install(DIRECTORY ../adapters DESTINATION tenon ${in_the_wheel} PATTERN __pycache__ EXCLUDE)
  install(FILES _tenon_command.py DESTINATION . ${in_the_wheel})
  # An LLVM outside the system's folders must still be found once this is installed.
  set_target_properties(tenon PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
endif()
