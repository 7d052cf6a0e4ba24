# The pruner and its judges as programs of their own, which run.py drives.
add_executable(campaign_prune prune.cpp)
target_link_libraries(campaign_prune PRIVATE kiln_prune)
add_executable(campaign_judge judge.cpp)
target_link_libraries(campaign_judge PRIVATE kiln_compile)
