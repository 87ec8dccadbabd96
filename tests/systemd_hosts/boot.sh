#!/bin/bash
# boot.sh BASE FOLDER NAME: run one host, in mount and network namespaces that the caller made.
set -eu
base=$1 folder=$2 name=$3

ip link set lo up
mount -t overlay overlay -o "lowerdir=$base,upperdir=$folder/upper,workdir=$folder/work" "$folder/root"
mount -t tmpfs tmpfs /sys/fs/cgroup
mount -t cgroup2 cgroup2 /sys/fs/cgroup
mount -t tmpfs tmpfs /run

status=133  # what systemd-nspawn exits with when the host asks to reboot
while [ $status = 133 ]; do
  status=0
  SYSTEMD_NSPAWN_UNIFIED_HIERARCHY=1 systemd-nspawn --quiet --boot --directory "$folder/root" \
    --machine "$name" --register=no --keep-unit --resolv-conf=off --timezone=off \
    --link-journal=no --console=read-only || status=$?
done
