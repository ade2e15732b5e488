add_executable(embed embed.c)
target_link_libraries(embed tenon_rt_static)
