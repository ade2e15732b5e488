# A program for each parser. With TENON_FUZZ it is a libFuzzer; else it replays corpus/NAME.
add_library(tn_harness OBJECT harness.c)
target_link_libraries(tn_harness PUBLIC tn_base)

function(tenon_harness name)
  add_executable(read_${name} ${name}.c)
  target_link_libraries(read_${name} tn_harness ${ARGN})
  if(TENON_FUZZ)
    target_link_options(read_${name} PRIVATE -fsanitize=fuzzer)
  else()
    target_sources(read_${name} PRIVATE replay.c)
  endif()
  file(GLOB corpus CONFIGURE_DEPENDS corpus/${name}/*)
  add_test(NAME corpus_${name} COMMAND read_${name} ${corpus})
endfunction()

tenon_harness(onnx tn_frontend tn_opener)
tenon_harness(text_ir tn_ir)
tenon_harness(tensor_files tn_frontend ${CJSON_LIBRARY} ${ZIP_LIBRARY})
tenon_harness(declarations tn_frontend)
tenon_harness(artifact tn_explain)

foreach(file json npy npz)
  target_sources(read_tensor_files PRIVATE ${PROJECT_SOURCE_DIR}/cli/formats/${file}.c)
endforeach()

# Always compiled, so that it cannot rot, but only libFuzzer has what it calls.
add_library(tn_onnx_mutator OBJECT onnx_mutator.c)
target_link_libraries(tn_onnx_mutator PUBLIC tn_frontend)
if(TENON_FUZZ)
  target_link_libraries(read_onnx tn_onnx_mutator)
endif()
