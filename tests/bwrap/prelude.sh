# Read by bash before each case, in a new directory. `bwrap` on PATH is the one under test.
export LC_ALL=C
for inherited in /proc/$$/fd/*; do
    [ "${inherited##*/}" -le 2 ] || eval "exec ${inherited##*/}>&-"
done
mkdir -p a/sub b up work
echo one >a/one
echo a >a/both
echo b >b/both
echo text >file
echo data >data
ln -s a link
ln -s nowhere dangling

HOST="--ro-bind / /"
BASE="--ro-bind /usr /usr"
for top in /bin /sbin /lib /lib64; do
    if [ -L $top ]; then BASE+=" --symlink usr$top $top"; else BASE+=" --ro-bind-try $top $top"; fi
done

# Runs a sandbox that tells all that it can see of itself.
look() {
    local script='
        grep -E "^(Umask|Uid|Gid|Groups|Cap|NoNewPrivs|Seccomp|SigBlk|SigIgn)" /proc/self/status
        cat /proc/self/uid_map /proc/self/gid_map /proc/self/setgroups /proc/self/mountinfo /proc/sys/kernel/hostname
        grep -az "" /proc/$$/environ | tr "\0" "\n"
        ls -m /proc/self/fd
        pwd
        [ $$ -gt 2 ] || echo "pid $$"
        readlink /proc/self/ns/* | grep -Fx "$0" | cut -d: -f1 | sed "s/^/shares /"
        find / \( -fstype proc -o -path /usr -o -path /bin -o -path /sbin -o -path "/lib*" \) -prune \
            -o -printf "%p %y %m %U:%G %l\n" -type f -readable -size -2 -exec cat {} + 2>&1 | sort'
    bwrap "$@" --proc /proc /bin/sh -c "$script" "$(readlink /proc/self/ns/*)"
}

# Prints a filter that answers the system call $1 with the errno $2, and allows all else.
filter() {
    perl -e 'print pack "(SCCL)*", 0x20,0,0,0, 0x15,0,1,$ARGV[0], 6,0,0,0x50000+$ARGV[1], 6,0,0,0x7fff0000' "$@"
}

# Prints a filter that kills a process for the system call $1.
killing_filter() {
    perl -e 'print pack "(SCCL)*", 0x20,0,0,0, 0x15,0,1,$ARGV[0], 6,0,0,0x80000000, 6,0,0,0x7fff0000' "$1"
}

# Waits until a command succeeds.
await() {
    until "$@"; do sleep 0.01; done
}

child_pid() {
    grep -o 'child-pid": [0-9]*' "$1" | cut -d' ' -f2
}

# Starts a sandbox that stays for the rest of the case, and sets NS to the directory of its namespaces.
standing() {
    mkfifo up/ready
    bwrap "$@" --die-with-parent --bind / / --info-fd 9 sh -c 'echo >up/ready; exec sleep 600' 9>up/info &
    disown
    read -r <up/ready
    NS=/proc/$(child_pid up/info)/ns
}
