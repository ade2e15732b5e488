# What `cmake --install` copies. Each component is also one Debian package.
include(CMakePackageConfigHelpers)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/tenon)

# The pkg-config file finds the rest from its own place, so that an installation can be moved.
function(install_pkg_config stem component description private_libraries)
  set(here ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig)
  file(RELATIVE_PATH to_headers ${here} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
  configure_file(cmake/library.pc.in ${stem}.pc @ONLY)
  install(FILES ${PROJECT_BINARY_DIR}/${stem}.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig
          COMPONENT ${component})
endfunction()

install(TARGETS tenon_rt tenon_rt_static EXPORT tenon-runtime
        LIBRARY COMPONENT runtime NAMELINK_COMPONENT runtime_dev
        ARCHIVE COMPONENT runtime_dev)
install(FILES runtime/tenon.h TYPE INCLUDE COMPONENT runtime_dev)
install(EXPORT tenon-runtime NAMESPACE tenon:: DESTINATION ${package_folder} COMPONENT runtime_dev)
write_basic_package_version_file(tenon-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES cmake/tenon-config.cmake ${PROJECT_BINARY_DIR}/tenon-config-version.cmake
        DESTINATION ${package_folder} COMPONENT runtime_dev)
install_pkg_config(tenon_rt runtime_dev "Runs ONNX models that Tenon has compiled" "-pthread -lm")

if(TENON_COMPILER)
  install(TARGETS tenon EXPORT tenon-program COMPONENT program)
  install(EXPORT tenon-program NAMESPACE tenon:: DESTINATION ${package_folder} COMPONENT program)
  install(FILES README.md TYPE DOC COMPONENT program)
  install(DIRECTORY docs TYPE DOC COMPONENT program)
  if(TARGET tenon_manual)
    install(FILES ${PROJECT_BINARY_DIR}/share/tenon.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1
            COMPONENT program)
    install(FILES ${PROJECT_BINARY_DIR}/share/tenon.bash RENAME tenon
            DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions COMPONENT program)
  endif()
  install(DIRECTORY adapters DESTINATION ${CMAKE_INSTALL_DATADIR}/tenon COMPONENT program
          PATTERN __pycache__ EXCLUDE)

  # In a folder that the loader does not search, with a link to the program that it starts.
  file(RELATIVE_PATH to_program ${CMAKE_INSTALL_FULL_LIBDIR}/tenon ${CMAKE_INSTALL_FULL_BINDIR}/tenon)
  file(CREATE_LINK ${to_program} ${PROJECT_BINARY_DIR}/ort/tenon SYMBOLIC)
  install(TARGETS tenon_ort DESTINATION ${CMAKE_INSTALL_LIBDIR}/tenon COMPONENT program)
  install(FILES ${PROJECT_BINARY_DIR}/ort/tenon DESTINATION ${CMAKE_INSTALL_LIBDIR}/tenon
          COMPONENT program)
endif()

if(TARGET tenon_compiler)
  install(TARGETS tenon_compiler EXPORT tenon-compiler
          LIBRARY COMPONENT compiler NAMELINK_COMPONENT compiler_dev)
  install(FILES driver/tenon_compiler.h TYPE INCLUDE COMPONENT compiler_dev)
  install(EXPORT tenon-compiler NAMESPACE tenon:: DESTINATION ${package_folder}
          COMPONENT compiler_dev)
  install_pkg_config(tenon_compiler compiler_dev "Compiles ONNX models to native code" "")

  # An LLVM outside the system's folders must still be found once these are installed.
  set_target_properties(tenon tenon_compiler PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
endif()
