tenon_library(passes tn_ir)
