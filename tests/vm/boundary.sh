# The boundary table, on a kernel whose Landlock governs neither sockets nor signals.

BELLGLASS_TEST_BINARY=/bin/bellglass boundary --nocapture --skip bubblewrap >log 2>&1 && status=0 || status=$?
grep -v ' held  ' log
same "the table holds" 0 "$status"
