import json
import subprocess
import sys

from tests.support.project import ROOT
from tests.support.servers import program


def test_the_compose_file_is_valid_pinned_and_on_loopback(tmp_path):
    def config():
        command = [
            program("docker-compose"),
            "--env-file",
            tmp_path / "env",
            "--profile",
            "gpu",
            "config",
            "--format=json",
        ]
        return subprocess.run(command, cwd=ROOT, capture_output=True, text=True)

    (tmp_path / "env").write_text("")
    assert "run make .env" in config().stderr
    (tmp_path / "env").write_bytes(subprocess.check_output([sys.executable, ROOT / "docker/make_secrets.py"]))
    services = json.loads(config().stdout)["services"]
    for name, service in services.items():
        assert service["image"].partition(":")[2][0].isdigit()
        assert "healthcheck" in service or name == "init"
        assert all(port["host_ip"] == "127.0.0.1" for port in service.get("ports", []))
    assert "gpu" in services["gpu-worker"]["command"]
