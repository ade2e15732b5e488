tenon_library(driver tn_frontend tn_passes tn_codegen)
