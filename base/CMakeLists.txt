tenon_library(base m)
