"""A real Airflow, driven from outside through its command line and REST API."""

import json
import os
import re
import secrets
import shutil
import subprocess
from importlib.metadata import version
from urllib.parse import quote

import httpx

from shardline.machine import cached_folder
from tests.support.project import BIN, ROOT
from tests.support.servers import free_port, running, wait_for

PASSWORD = "test-password"
# Airflow's processes spend a third of their start, and most of their exit, collecting garbage among their imports.
LOCAL_SETTINGS = "import atexit, gc\ngc.set_threshold(200_000)\natexit.register(gc.freeze)\n"
SHIPPED_SETTINGS = dict(re.findall(r"(?m)^(AIRFLOW\w+)=(.*)", (ROOT / "airflow.env").read_text()))


class AirflowHome:
    def __init__(self, folder, programs=BIN, **settings):
        """A setting of None takes that variable out of the environment."""
        self.folder, self.programs = folder, programs
        self.specs = folder / "specs"
        self.specs.mkdir(parents=True, exist_ok=True)
        (folder / "config").mkdir(exist_ok=True)
        (folder / "config/airflow_local_settings.py").write_text(LOCAL_SETTINGS)
        port = free_port()
        self.url = f"http://127.0.0.1:{port}"
        (folder / "passwords.json").write_text(json.dumps({"admin": PASSWORD, "guest": PASSWORD}))
        environment = {
            **SHIPPED_SETTINGS,
            **os.environ,
            "AIRFLOW_HOME": str(folder),
            "AIRFLOW__CORE__DAGS_FOLDER": str(ROOT / "dags"),
            "AIRFLOW__CORE__LOAD_EXAMPLES": "False",
            "AIRFLOW__CORE__PARALLELISM": "4",
            "AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_PASSWORDS_FILE": str(folder / "passwords.json"),
            "AIRFLOW__API__HOST": "127.0.0.1",
            "AIRFLOW__API__PORT": str(port),
            "AIRFLOW__API__BASE_URL": self.url,
            "AIRFLOW__API_AUTH__JWT_SECRET": secrets.token_hex(48),
            "AIRFLOW__DAG_PROCESSOR__MIN_FILE_PROCESS_INTERVAL": "30",
            "SHARDLINE_SPECS": str(self.specs),
            "SHARDLINE_BIN": str(programs),
            "PATH": f"{ROOT / 'scripts/loopback'}{os.pathsep}{os.environ['PATH']}",
            **settings,
        }
        self.environment = {name: value for name, value in environment.items() if value is not None}
        self._token = None

    def migrate(self):
        """Give it a new SQLite database, which is a copy of one that Airflow made."""

        def make(folder):
            self.command("db", "migrate", AIRFLOW__DATABASE__SQL_ALCHEMY_CONN=f"sqlite:///{folder}/airflow.db")

        made = cached_folder(f"tests/airflow-{version('apache-airflow')}", make)
        for path in made.glob("airflow.db*"):
            shutil.copy(path, self.folder)

    def add(self, project, name):
        """Give the project a DAG."""
        (self.specs / f"{name}.yaml").write_text(project.set(name=name).spec_path().read_text())

    def command(self, *arguments, program="airflow", **settings):
        done = subprocess.run(
            [self.programs / program, *map(str, arguments)],
            env=self.environment | settings,
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, (done.stdout + done.stderr)[-4000:]
        return done.stdout

    def start(self, *arguments, name=None, **settings):
        log = self.folder / f"{name or arguments[0]}.log"
        return running(["airflow", *arguments], log, env=self.environment | settings, cwd=self.folder)

    def api(self, method, path, **body):
        if self._token is None:
            login = {"username": "admin", "password": PASSWORD}
            self._token = httpx.post(f"{self.url}/auth/token", json=login, timeout=60).json()["access_token"]
        headers = {"Authorization": f"Bearer {self._token}"}
        reply = httpx.request(method, f"{self.url}/api/v2/{path}", json=body or None, headers=headers, timeout=60)
        return reply.raise_for_status().json()

    def unpause(self, dag):
        wait_for(lambda: self.api("PATCH", f"dags/{dag}", is_paused=False), f"the DAG {dag}", every=1)

    def trigger(self, dag, logical_date=None):
        self.unpause(dag)
        return self.api("POST", f"dags/{dag}/dagRuns", logical_date=logical_date)["dag_run_id"]

    def runs_of(self, dag):
        return self.api("GET", f"dags/{dag}/dagRuns?order_by=id")["dag_runs"]

    def finished_runs(self, dag, count=1, seconds=300):
        def finished():
            runs = self.runs_of(dag)
            return len(runs) >= count and all(run["state"] in ("success", "failed") for run in runs) and runs

        return wait_for(finished, f"{count} finished runs of {dag}", seconds, every=1.5)

    def tasks(self, dag, run_id):
        return self.api("GET", f"dags/{dag}/dagRuns/{quote(run_id)}/taskInstances")["task_instances"]

    def states(self, dag, run_id):
        return {task["task_id"]: task["state"] for task in self.tasks(dag, run_id)}

    def run_url(self, dag, run):
        return f"{self.url}/dags/{dag}/runs/{quote(run['dag_run_id'])}"

    def events(self, dag):
        return self.api("GET", f"assets/events?source_dag_id={dag}&order_by=timestamp")["asset_events"]

    def logs(self, dag, task="*"):
        return "".join(path.read_text() for path in self.folder.glob(f"**/logs/dag_id={dag}/*/task_id={task}/**/*.log"))
