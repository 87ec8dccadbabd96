"""`hosts`, `exec` and `lab`."""


def test_lab_serves_its_inventory_until_it_is_stopped(hostloom):
    with hostloom.start("lab", "2", "--fault", "host0002=refusing") as lab:
        try:
            assert "Serving 2 hosts" in lab.stdout.readline()
            assert "2 hosts: 1 ok, 1 failed" in hostloom("exec", "hostname", "-i", "lab", status=1)
        finally:
            lab.terminate()
    assert lab.returncode == 0
