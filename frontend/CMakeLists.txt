find_program(PROTOC_C protoc-c REQUIRED)
find_library(PROTOBUF_C_LIBRARY protobuf-c REQUIRED)

set(generated ${CMAKE_CURRENT_BINARY_DIR}/generated)
file(MAKE_DIRECTORY ${generated})
add_custom_command(
  OUTPUT ${generated}/onnx.pb-c.c ${generated}/onnx.pb-c.h
  COMMAND ${PROTOC_C} --proto_path=${CMAKE_CURRENT_SOURCE_DIR}/file --c_out=${generated} onnx.proto
  DEPENDS file/onnx.proto)

tenon_library(frontend tn_ir ${PROTOBUF_C_LIBRARY} m)
target_sources(tn_frontend PRIVATE ${generated}/onnx.pb-c.c ${generated}/onnx.pb-c.h)
target_include_directories(tn_frontend SYSTEM PUBLIC ${generated})
