tenon_library(ir tn_base)
