tenon_library(check tn_driver tn_runtime)
