# Private caches on a kernel whose tmpfs cannot store an overlay's extended attributes.

cat >check <<'END'
. /lib.sh
mkdir -p ~/.npm/old/dir ~/caches
echo warm >~/.npm/old/file
cd ~/caches
replace='cat ~/.npm/old/file; rm -rf ~/.npm/old && mkdir ~/.npm/old && ls -A ~/.npm/old && echo replaced'

same "with only a tmpfs to write to, a cache starts empty" replaced \
    "$(bellglass run --caches private -- sh -c "$replace" 2>/dev/null)"

export XDG_STATE_HOME=/disk/$(id -un)
same "on a disk the cache is warm, and a directory in it can be replaced" "warm replaced" \
    "$(bellglass run --preset build -- sh -c "$replace" | xargs)"
same "the host's cache is as it was" warm "$(cat ~/.npm/old/file)"
same "nothing is left on the disk" "" "$(ls -A "$XDG_STATE_HOME/bellglass")"
END

mkdir /disk
truncate -s 32M /disk.img
mke2fs -F /disk.img >/dev/null
insmod /loop.ko*
mount -t ext4 -o loop /disk.img /disk
mkdir /disk/root /disk/user
chown user:user /disk/user
cp check /tmp/check
sh -e /tmp/check
su - user -c 'export PATH=/bin; sh -e /tmp/check'
