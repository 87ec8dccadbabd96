#!/bin/sh
# Unpack Debian's FRR into build/frr. Installing it would add users and a service to the machine.
set -eu
target=$(realpath -m "$(dirname "$0")/../../build/frr")
[ -x "$target/usr/bin/vtysh" ] && exit
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
missing=$(apt-get install --simulate --no-install-recommends frr | awk '/^Inst/ {print $2}')
apt-get download -qq frr $missing
for package in *.deb; do dpkg -x "$package" root; done
mkdir -p "$(dirname "$target")"
mv root "$target"
