# Drafts and undo on an older kernel, with the state on another file system, and on a disk that really fills.

mkdir -p /drafts /project/dir/deep
truncate -s 32M /drafts.img
mke2fs -F /drafts.img >/dev/null
[ -e /dev/loop0 ] || insmod /loop.ko*
mount -t ext4 -o loop /drafts.img /drafts
cd /project
echo one >dir/deep/file

same "a tmpfs cannot hold a draft" 125 "$(bellglass run --draft d -- touch made 2>/dev/null; echo $?)"

export XDG_STATE_HOME=/drafts
bellglass run --draft d -- sh -c 'mv dir moved && echo two >>moved/deep/file'
same "the host is as it was" dir "$(ls)"
bellglass draft apply d
same "the apply has it all" "one two" "$(xargs <moved/deep/file)"
bellglass undo
same "the undo takes it back" "dir one" "$(ls -A) $(cat dir/deep/file)"

head -c 40000000 /dev/zero >large
same "an apply that cannot keep what it removes fails" 1 "$(bellglass run --undoable -- rm large 2>/dev/null; echo $?)"
same "and changes nothing" "dir large" "$(ls -A | xargs)"
