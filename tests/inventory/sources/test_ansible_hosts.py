"""An Ansible inventory with a vault, against a real host with passwords and sudo."""

import pytest

from tests.cli.conftest import Desk
from tests.inventory.sources.test_ansible import ansible
from tests.systemd_hosts import SUDO_PASSWORD, systemd_hosts

pytestmark = [pytest.mark.real, pytest.mark.timeout(900)]


def test_the_login_and_become_passwords_come_from_the_vault(tmp_path):
    hostloom = Desk(tmp_path)
    with systemd_hosts("web1") as hosts:
        host = hosts["web1"]
        hostloom.write(
            "hosts",
            f"""
            [web]
            by-password ansible_password="{{{{ vault_login }}}}" ansible_become_password=
            by-key ansible_private_key_file={host.key}
            [web:vars]
            ansible_host=127.0.0.1
            ansible_port={host.port}
            ansible_user=deploy
            ansible_become_password={{{{ vault_login }}}}
            ansible_ssh_common_args=-F none -o UserKnownHostsFile={host.known_hosts}
            """,
        )
        hostloom.write("key", "opens-it")
        hostloom.write("group_vars/web.yml", f"vault_login: {SUDO_PASSWORD}")
        ansible("ansible-vault", "encrypt", "--vault-id=key", "group_vars/web.yml", folder=tmp_path)
        words = ("exec", "-i", "hosts", "--sudo", "--format=csv", f"echo $(id -un) {SUDO_PASSWORD}")
        for how, typed in (("--vault-password-file=key", None), ("--ask-vault-pass", "opens-it\n")):
            assert hostloom(*words, how, input=typed).count("root ********") == 2
        assert "no password that was given" in hostloom(*words, how, input="no\n", status=2)
