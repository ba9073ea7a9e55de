# What every script in tests/vm can call.

fail() {
    echo "failed: $*"
    exit 1
}

# same WHAT EXPECTED ACTUAL
same() {
    [ "$2" = "$3" ] || fail "$1: expected '$2', got '$3'"
    echo "ok: $1"
}

# reported FLAG... -- COMMAND...: runs the command whatever its status, for `field` to read the report.
reported() {
    rm -f /tmp/report-$$.json
    bellglass run --report /tmp/report-$$.json "$@" || true
}

# field KEY: a string or a number in the last report.
field() {
    sed -n "s/.*\"$1\": *\"\{0,1\}\([^\",}]*\).*/\1/p" /tmp/report-$$.json
}

# wait_until WHAT COMMAND...
wait_until() {
    local what=$1 tries=0
    shift
    until "$@"; do
        [ $((tries += 1)) -lt 600 ] || fail "gave up waiting until $what"
        sleep 0.1
    done
}

# Scripts for `sh -c`. Each dd fills its buffer and then blocks on the pipe.
eight_hogs='for i in 1 2 3 4 5 6 7 8; do dd if=/dev/zero bs=100M count=1 | sleep 60 & done; wait'
forty_sleepers='for i in $(seq 40); do sleep 60 & done; wait'
