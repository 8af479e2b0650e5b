"""DAG files as Airflow parses them. tests/integration runs the DAGs."""

import runpy

from tests.support.airflow_home import AirflowHome
from tests.support.airflow_python import airflow_python
from tests.support.project import ROOT


def test_parsing_is_light_offline_and_survives_a_broken_spec(project):
    specs = project.folder / "specs"
    specs.mkdir()
    (specs / "good.yaml").write_text(project.spec_path().read_text())
    (specs / "broken.yaml").write_text("name: broken\nsorce: {}")
    (specs / "bad_cron.yaml").write_text(project.set(name="other", schedule="nightly").spec_path().read_text())
    code = f"""
        import runpy, sys
        import airflow.sdk
        before, connections = set(sys.modules), []
        sys.addaudithook(lambda event, _: event == "socket.connect" and connections.append(event))
        found = runpy.run_path({str(ROOT / "dags/datasets_from_specs.py")!r})
        dags = {{k: [v.task_ids, v.description] for k, v in found.items() if isinstance(v, airflow.sdk.DAG)}}
        result = [dags, connections, sorted(set(sys.modules) - before)]
    """
    with airflow_python(AirflowHome(project.folder / "airflow")) as evaluate:
        (dags, connections, imported), _ = evaluate(code, SHARDLINE_SPECS=str(specs))
    assert {"plan", "clean", "select", "tokenize", "check", "publish"} < set(dags["example"][0])
    assert "the nearest is 'source'" in dags["broken"][1]
    assert "not a cron line" in dags["other"][1]
    assert not connections
    assert not {"numpy", "pandas", "pyarrow", "numba", "datasets", "transformers", "boto3"} & set(imported)


def test_the_example_that_trains_on_updates_parses():
    made = runpy.run_path(str(ROOT / "examples/train_on_update.py"))
    dag = made["train_on_update"]()
    assert (dag.task_ids, made["TICKETS"].name in repr(dag.timetable)) == (["train"], True)
