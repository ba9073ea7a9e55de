# Root can write to any cgroup, but one that nobody delegated belongs to the service manager.

reported --total-memory-mb 300 -- true
same "an undelegated tree is left alone" "0 watchdog" "$(field exit_code) $(field tree_limits)"

reported --max-procs 20 -- sh -c "$forty_sleepers"
same "max_procs binds root" process_limit "$(field reason)"
