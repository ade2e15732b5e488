# Binaries that need no library but the C library. `make wheel` builds these, with a toolchain that
# has an archive of every other.
set(TENON_NOTICES "" CACHE PATH "A folder with the licences of those archives, to install with them")
set(CMAKE_FIND_LIBRARY_SUFFIXES .a)

# Most of LLVM's archives is never called. A program may have a libffi of its own beside ours.
add_link_options(-static-libgcc LINKER:--gc-sections,--as-needed,--build-id,-z,relro,-z,now
                 LINKER:--exclude-libs,libffi.a)

if(TENON_NOTICES AND TENON_INSTALL)
  install(DIRECTORY ${TENON_NOTICES}/ DESTINATION ${CMAKE_INSTALL_DOCDIR}/licenses
          COMPONENT runtime)
endif()
if(TENON_NOTICES AND SKBUILD)
  install(DIRECTORY ${TENON_NOTICES}/ DESTINATION ${SKBUILD_METADATA_DIR}/licenses
          COMPONENT python EXCLUDE_FROM_ALL)
endif()
