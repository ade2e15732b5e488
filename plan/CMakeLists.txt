tenon_library(plan tn_ir m)
