#!/bin/sh
# boot.sh FRR FOLDER NAME COMMAND...: start one router, in namespaces of its own, then run COMMAND.
set -eu
frr=$1 folder=$2 name=$3
shift 3
hostname "$name"
ip link set lo up
for path in /run /var/tmp /var/log; do mount -t tmpfs none $path; done
mkdir /run/frr /run/sshd /run/etc /run/work
mount -t overlay none -o "lowerdir=$frr/usr:/usr" /usr
mount -t overlay none -o lowerdir=/etc,upperdir=/run/etc,workdir=/run/work /etc

sed -i -E '/^(frr|frrvty|admin):/d' /etc/passwd /etc/group /etc/shadow
printf '%s\n' frr:x:990:990::/:/bin/false admin:x:990:990::/:/usr/bin/vtysh >> /etc/passwd
printf '%s\n' frr:x:990: frrvty:x:991:frr,admin >> /etc/group
cat "$folder/shadow" >> /etc/shadow
printf '%s\n' 'auth sufficient pam_permit.so' 'account sufficient pam_permit.so' > /etc/pam.d/frr
# Like a router that asks a TACACS+ server, this one lets nobody in without a route to 192.0.2.49.
printf '%s\n' "auth requisite pam_exec.so quiet $(command -v ip) route get 192.0.2.49" \
    'auth required pam_unix.so nodelay' 'account required pam_permit.so' \
    'session required pam_permit.so' > /etc/pam.d/sshd
mkdir -p /etc/frr
cp "$folder/frr.conf" /etc/frr/
printf '%s\n' 'service integrated-vtysh-config' "hostname $name" > /etc/frr/vtysh.conf
chown -R frr:frr /etc/frr /run/frr

for daemon in zebra staticd ospfd bgpd; do
    /usr/lib/frr/$daemon -d -P 0 -F datacenter -f /dev/null >&2
done
vtysh -b >&2
exec "$@"
