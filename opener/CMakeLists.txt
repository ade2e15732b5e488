tenon_library(opener tn_runtime)
target_include_directories(tn_opener SYSTEM PRIVATE ${PROJECT_BINARY_DIR}/runtime/xxhash)
