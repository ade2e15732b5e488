add_library(tn_driver STATIC driver.c plans_file.c)
target_link_libraries(tn_driver PUBLIC tn_frontend tn_passes tn_codegen)

# It would hold a second copy of LLVM.
if(TENON_PORTABLE)
  return()
endif()

add_library(tenon_compiler SHARED api.c)
target_link_libraries(tenon_compiler PRIVATE tn_driver m)
# Hidden visibility is not enough: the linker exports its own symbols because LLVM has them too.
target_link_options(tenon_compiler PRIVATE
                    LINKER:--version-script=${PROJECT_SOURCE_DIR}/cmake/exports.map)
tenon_public_library(tenon_compiler compiler tenon_compiler tenon_compiler.h)
