tenon_library(passes tn_plan)
