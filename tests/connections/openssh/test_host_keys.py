import base64
import os
import random
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import yaml

from hostloom import HostKeyError
from hostloom.connections.openssh import known_hosts
from tests.connections.conftest import lab_login
from tests.openssh import Sshd, eventually, keygen, public, require_openssh


@pytest.fixture
def file(tmp_path):
    return tmp_path / "known_hosts"


@pytest.fixture
def stranger(tmp_path):
    return public(keygen(tmp_path / "stranger"))


def hashed(file):
    subprocess.run(["ssh-keygen", "-H", "-f", file], check=True, capture_output=True)
    assert "127.0.0.1" not in file.read_text()


def others(count):
    """Lines for other hosts, each with a key of its own."""
    start = b"\0\0\0\x0bssh-ed25519\0\0\0\x20"
    keys = (base64.b64encode(start + os.urandom(32)).decode() for _ in range(count))
    return "".join(f"other{number} ssh-ed25519 {key}\n" for number, key in enumerate(keys))


def test_an_unknown_key_stops_before_any_credential(either, lab, host, file):
    with pytest.raises(HostKeyError, match=r"(?s)unknown.*ssh-keyscan -p PORT HOST") as raised:
        either({**lab_login(lab, known_hosts=file), "password": "would be counted"})
    assert (host.logins, host.wrong_passwords) == (0, 0)
    assert raised.value.fingerprint.startswith("SHA256:")
    assert (raised.value.hostname, raised.value.port) == ("127.0.0.1", lab.port)
    assert not file.exists()
    advised = yaml.safe_load(str(raised.value).splitlines()[-1])
    either(lab_login(lab, known_hosts=file, **advised["connection_options"]["ssh"]["extras"]))
    eventually(lambda: host.logins == 1)


@pytest.mark.parametrize("policy", ["strict", "accept-new"])
@pytest.mark.parametrize("hide", [False, True])
@pytest.mark.parametrize("kind", ["ed25519", "ecdsa"])
def test_a_changed_key_stops_before_any_credential(connect, lab, host, file, policy, hide, kind):
    file.write_text(f"[127.0.0.1]:{lab.port} {public(keygen(file.parent / 'old', kind))}\n")
    if hide:
        hashed(file)
    before = file.read_text()
    with pytest.raises(HostKeyError, match=r"(?s)has changed.*ssh-keygen -R '\[HOST\]:PORT' -f"):
        connect({**lab_login(lab, known_hosts=file, host_keys=policy), "password": "counted"})
    assert (host.logins, host.wrong_passwords, file.read_text()) == (0, 0, before)


@pytest.mark.parametrize("hide", [False, True])
@pytest.mark.parametrize("kind", ["ed25519", "ecdsa"])
def test_any_one_of_the_hosts_keys_will_do(either, sshd, file, hide, kind):
    file.write_text(others(20) + sshd.known_line(kind))
    if hide:
        hashed(file)
    assert either(sshd.login(known_hosts=file)).run("true").ok


def test_another_hosts_key_will_not_do(connect, sshd, file):
    file.write_text(sshd.known_line(name="elsewhere") + sshd.known_line(name="[127.0.0.1]:1"))
    hashed(file)
    with pytest.raises(HostKeyError, match="unknown"):
        connect(sshd.login(known_hosts=file))


def test_a_line_without_the_port_serves_as_in_openssh(connect, sshd, file):
    file.write_text(sshd.known_line(name="127.0.0.1"))
    assert connect(sshd.login(known_hosts=file)).run("true").ok


def test_a_revoked_key_is_refused_though_it_is_known(connect, sshd, file):
    file.write_text(sshd.known_line() + sshd.known_line(name="@revoked *"))
    with pytest.raises(HostKeyError, match="revoked"):
        connect(sshd.login(known_hosts=file, host_keys="accept-new"))


@pytest.mark.parametrize("how", [None, "key", "sha1", "sha256"])
def test_a_key_in_revoked_host_keys_is_refused(connect, sshd, tmp_path, stranger, how):
    def login(key):
        revoked = tmp_path / "revoked"
        revoked.write_text(f"# keys\n{key}\n")
        if how:
            spec = f"{how}: {key}\n"
            subprocess.run(["ssh-keygen", "-qkf", revoked, "-"], input=spec, text=True, check=True)
        return sshd.login(ssh_options={"RevokedHostKeys": str(revoked)})

    assert connect(login(stranger)).run("true").ok
    logins = sshd.logins()
    with pytest.raises(HostKeyError, match="revoked in"):
        connect(login(public(sshd.host_keys["ed25519"])))
    assert sshd.logins() == logins


@pytest.mark.parametrize("policy", ["strict", "accept-new"])
def test_a_key_that_needs_a_search_takes_one_handshake(connect, sshd, file, policy):
    file.write_text(others(5) + sshd.known_line(name="127.0.0.1") * (policy == "strict"))
    hashed(file)
    before = sshd.log().count("Connection from 127")
    connect(sshd.login(known_hosts=file, host_keys=policy))
    assert sshd.log().count("Connection from 127") == before + 1


def test_a_long_hashed_file_costs_a_known_host_one_hash(either, sshd, file, monkeypatch):
    file.write_text(others(500) + sshd.known_line())
    hashed(file)
    threads, real = [], known_hosts._hash
    monkeypatch.setattr(
        known_hosts,
        "_hash",
        lambda *args: threads.append(threading.current_thread()) or real(*args),
    )
    either(sshd.login(known_hosts=file))
    (loop_thread,) = threads
    with pytest.raises(HostKeyError):
        either({**sshd.login(known_hosts=file), "hostname": "localhost"})
    assert len(threads) > 500
    assert threads.count(loop_thread) < 5


def test_accept_new_records_a_key_once_and_openssh_reads_it(either, sshd, tmp_path):
    file = tmp_path / "new" / "known_hosts"
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(either, [sshd.login(known_hosts=file, host_keys="accept-new")] * 8))
    assert file.read_text().split() == sshd.known_line().split()
    assert file.stat().st_mode & 0o777 == 0o600
    assert either(sshd.login(known_hosts=file)).run("true").ok


def test_accept_new_hashes_when_the_config_says_so_and_mends_a_last_line(connect, sshd, home):
    (home / "config").write_text("HashKnownHosts yes\n")
    (home / "known_hosts").write_text(others(1).strip())
    connect(sshd.login(known_hosts=None, ssh_config=None, host_keys="accept-new"))
    assert "127.0.0.1" not in (home / "known_hosts").read_text()
    for name in ("other0", f"[127.0.0.1]:{sshd.port}"):
        subprocess.run(["ssh-keygen", "-qF", name, "-f", home / "known_hosts"], check=True)


def test_accept_new_with_nowhere_to_record_is_refused(connect, sshd):
    with pytest.raises(HostKeyError, match="can't be recorded"):
        connect(sshd.login(known_hosts=os.devnull, host_keys="accept-new"))


def test_the_ssh_config_cannot_turn_checking_off(connect, sshd, home):
    (home / "config").write_text("StrictHostKeyChecking no\nUserKnownHostsFile /dev/null\n")
    with pytest.raises(HostKeyError):
        connect(sshd.login(known_hosts=None, ssh_config=None))


def test_an_edit_to_the_file_counts_at_once(connect, sshd, file, stranger):
    file.write_text(sshd.known_line())
    connect(sshd.login(known_hosts=file))
    file.write_text(f"[127.0.0.1]:{sshd.port} {stranger} rebuilt\n")
    with pytest.raises(HostKeyError, match="changed"):
        connect(sshd.login(known_hosts=file))


@pytest.mark.parametrize(("principal", "trusted"), [("127.0.0.1", True), ("elsewhere", False)])
def test_a_certificate_authority_vouches_for_the_hosts_it_names(connect, file, principal, trusted):
    authority, folder = keygen(file.parent / "ca"), file.parent / "sshd"
    server = Sshd(folder, f"HostCertificate {folder}/host_ed25519-cert.pub")
    sign = ["ssh-keygen", "-qs", authority, "-I", "id", "-h", "-n", principal]
    subprocess.run([*sign, f"{server.host_keys['ed25519']}.pub"], check=True)
    file.write_text(f"@cert-authority 127.0.* {public(authority)}\n")
    with server:
        if trusted:
            assert connect(server.login(known_hosts=file)).run("true").ok
            for revoked in (authority, server.host_keys["ed25519"]):
                (file.parent / "revoked").write_text(f"@revoked * {public(revoked)}\n")
                with pytest.raises(HostKeyError):
                    connect(server.login(known_hosts=[file, file.parent / "revoked"]))
            file.write_text("")
        with pytest.raises(HostKeyError):
            connect(server.login(known_hosts=file))


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.encode("utf-8-sig"),
        lambda text: f"# caf\xe9\n\nhalf a\n  {text}".replace(" ", "\t").encode("latin-1"),
    ],
)
def test_a_file_as_people_save_it_is_read(connect, sshd, file, save):
    file.write_bytes(save(sshd.known_line()))
    assert connect(sshd.login(known_hosts=file)).run("true").ok


def test_a_utf16_file_is_refused_and_not_taken_for_empty(connect, sshd, file, stranger):
    file.write_text(f"[127.0.0.1]:{sshd.port} {stranger}\n", encoding="utf-16")
    with pytest.raises(ValueError, match="UTF-8"):
        connect(sshd.login(known_hosts=file, host_keys="accept-new"))


def test_names_and_patterns_match_as_in_openssh(file):
    draw = random.Random(5)
    names = ["a", "ab", "a.b", "b", "[a]:2222", "10.0.0.1", "10.0.0.11"]
    patterns = [*names, "A.B", "*", "a*", "?", "*.b", "[a]:*", "10.0.0.?", "!a", "!*b"]
    require_openssh()
    with file.open("w") as lines:
        for line in others(60).splitlines():
            print(
                ",".join(draw.sample(patterns, draw.randint(1, 3))), *line.split()[1:], file=lines
            )
    ours = known_hosts.read_known_hosts(str(file))
    for name in names:
        found = subprocess.check_output(["ssh-keygen", "-qF", name, "-f", file], text=True)
        assert {key.data for key in ours.keys(name)} == set(found.split()[2::3])
