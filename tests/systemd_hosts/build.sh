#!/bin/bash
# build.sh ROOT: make the root file system that every test host starts from.
set -euo pipefail
root=$1
export LC_ALL=C DEBIAN_FRONTEND=noninteractive

debootstrap --variant=minbase \
  --include=systemd,systemd-sysv,dbus,openssh-server,sudo,iproute2,procps,curl,acl,attr,busybox \
  bookworm "$root"
printf '#!/bin/sh\nexit 101\n' > "$root/usr/sbin/policy-rc.d"
chmod +x "$root/usr/sbin/policy-rc.d"

chroot "$root" bash -euo pipefail <<'INSIDE'
apt-get update -qq
apt-get install -qq -y --no-install-recommends dnf rpm createrepo-c apt-utils </dev/null

# A host has no route out, so each package manager gets a repository on its disk.
mkdir -p /srv/apt/partial /srv/dnf /etc/yum.repos.d /etc/dnf/vars /etc/rpm
apt-get install -qq -y -d --no-install-recommends -o Dir::Cache::archives=/srv/apt nginx </dev/null
rm -rf /srv/apt/partial /srv/apt/lock
echo '%_dbpath /var/lib/rpm' > /etc/rpm/macros

package() {  # NAME VERSION [DEPENDENCY]: the same small package as a .deb and as an .rpm
  local work; work=$(mktemp -d)
  mkdir -p "$work/deb/DEBIAN" "$work/deb/opt"
  echo "$2" > "$work/deb/opt/$1"
  chmod 755 "$work/deb"
  printf '%s\n' "Package: $1" "Version: $2-1" "Architecture: all" "Maintainer: tests" \
    ${3:+"Depends: $3"} "Description: a test package" > "$work/deb/DEBIAN/control"
  dpkg-deb -b "$work/deb" /srv/apt
  printf '%s\n' "Name: $1" "Version: $2" "Release: 1" "BuildArch: noarch" "License: none" \
    ${3:+"Requires: $3"} "Summary: a test package" "%description" "%install" \
    "cp -r $work/deb/opt %{buildroot}/" "%files" "/opt/$1" > "$work/spec"
  rpmbuild -bb --quiet --define "_rpmdir /srv/dnf" --define "_topdir $work" "$work/spec"
  rm -rf "$work"
}
package demo-lib 1.0
package demo 1.0 demo-lib
package demo 2.0 demo-lib
package demo-plugin 1.0 demo
package other 1.0 demo-lib
package withdrawn 1.0
package withdrawn 2.0
mv /srv/apt/withdrawn_1.0* /srv/dnf/noarch/withdrawn-1.0* /srv/  # in no repository

(cd /srv/apt && apt-ftparchive packages . > Packages)
echo 'deb [trusted=yes] file:/srv/apt ./' > /etc/apt/sources.list
rm -rf /var/lib/apt/lists/* /etc/apt/apt.conf.d/*proxy* /usr/sbin/policy-rc.d
apt-get clean
apt-get update -qq
createrepo_c -q /srv/dnf
printf '[local]\nname=local\nbaseurl=file:///srv/dnf\ngpgcheck=0\n' > /etc/yum.repos.d/local.repo
echo 12 > /etc/dnf/vars/releasever
rpm --initdb

# deploy's sudo asks for a password, and trusted's does not.
useradd -m -s /bin/bash -G sudo deploy
useradd -m -s /bin/bash trusted
echo deploy:Sud0-pw-9x | chpasswd
echo 'trusted ALL=(ALL) NOPASSWD: ALL' > /etc/sudoers.d/trusted
echo 'AuthorizedKeysFile .ssh/authorized_keys /etc/ssh/test_key.pub' > /etc/ssh/sshd_config.d/50-test.conf

systemctl mask -q apt-daily.timer apt-daily-upgrade.timer e2scrub_all.timer fstrim.timer \
  dpkg-db-backup.timer console-getty.service
rm -f /etc/ssh/ssh_host_*
: > /etc/machine-id
: > /etc/resolv.conf
INSIDE
