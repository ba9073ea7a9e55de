# Whole-tree limits by a delegated cgroup v2.

delegated=/sys/fs/cgroup/user
our_groups() { find $delegated -maxdepth 1 -name 'bellglass-*'; }
is_empty() { grep -q 'populated 0' "$1/cgroup.events"; }

reported -- true
same "no limit, no cgroup" "exited none" "$(field reason) $(field tree_limits)"

reported --total-memory-mb 300 -- dd if=/dev/zero of=/dev/null bs=100M count=1
same "what fits runs" "0 cgroup" "$(field exit_code) $(field tree_limits)"

reported --total-memory-mb 300 -- sh -c "$eight_hogs"
same "eight children of 100 MB" "memory_limit 137 cgroup" "$(field reason) $(field exit_code) $(field tree_limits)"

reported --total-memory-mb 50 -- dd if=/dev/zero of=/tmp/file bs=1M count=100
same "files in /tmp count" memory_limit "$(field reason)"

reported --total-memory-mb 300 --max-procs 20 -- sh -c "$forty_sleepers"
[ "$(field exit_code)" != 0 ] || fail "forty processes started under a limit of twenty"
same "the groups are removed" "" "$(our_groups)"

bellglass run --total-memory-mb 100 --cpus 0.5 -- sh -c 'touch started; sleep 600' &
caller=$!
wait_until "the command runs" test -e started
group=$(our_groups)
same "the limits are set" "104857600 50000 100000" "$(cat "$group/memory.max") $(cat "$group/cpu.max")"
same "the caller stays where it was" 0::/user/shell "$(cat /proc/$caller/cgroup)"
reported --total-memory-mb 100 -- true
same "a group in use is not swept" "$group" "$(our_groups)"
kill -KILL $caller
wait $caller || true
wait_until "the tree has ended" is_empty "$group"
reported --total-memory-mb 100 -- true
same "a killed caller's group is swept" "" "$(our_groups)"

# With nesting a command can mount the cgroup that it is in, whose files are the user's own.
lift='mkdir -p own; /bin/unshare -UrmC sh -c "mount -t cgroup2 none own && touch mounted && echo max >own/memory.max"'
reported --total-memory-mb 50 --nested-userns true -- sh -c "$lift; dd if=/dev/zero of=/dev/null bs=100M count=1"
[ -e mounted ] || fail "the command could not even mount its cgroup"
same "a command cannot lift its limit" memory_limit "$(field reason)"

bellglass doctor --json | grep -qi cgroup || fail "doctor has no row for cgroups"

# A group beside the caller's would not be under the caller's own limit.
mkdir $delegated/limited
echo 1500M >$delegated/limited/memory.max
echo $$ >$delegated/limited/cgroup.procs
reported --total-memory-mb 300 -- sh -c "$eight_hogs"
same "a limited caller gets the watchdog" "memory_limit watchdog" "$(field reason) $(field tree_limits)"
