# Needs only Python 3.11 or later and make. Everything is installed into .venv.
PYTHON ?= python3
PORT ?= 8080
FUZZ ?= --seconds 300
BIN := $(CURDIR)/.venv/bin

AIRFLOW := AIRFLOW_HOME="$(CURDIR)/.airflow" \
	AIRFLOW__CORE__DAGS_FOLDER="$(CURDIR)/dags" \
	AIRFLOW__CORE__LOAD_EXAMPLES=False \
	AIRFLOW__CORE__PARALLELISM=4 \
	AIRFLOW__API__HOST=127.0.0.1 \
	AIRFLOW__API__PORT=$(PORT) \
	AIRFLOW__API__BASE_URL=http://127.0.0.1:$(PORT) \
	HF_HUB_DISABLE_TELEMETRY=1 \
	SHARDLINE_BIN="$(BIN)" PATH="$(CURDIR)/scripts/loopback:$$PATH" airflow

.PHONY: demo airflow test integration fuzz lint

demo: .venv/has-airflow  ## Run the example DAG on include/sample, with no servers
	@$(AIRFLOW) db migrate >/dev/null
	@$(AIRFLOW) dags test support_tickets
	@"$(BIN)/shardline" show output/support_tickets

airflow: .venv/has-airflow  ## Serve Airflow's UI on 127.0.0.1
	@echo "http://127.0.0.1:$(PORT), as admin, with the password in .airflow/simple_auth_manager_passwords.json.generated"
	@$(AIRFLOW) standalone

test: .venv/has-everything
	"$(BIN)/pytest" -n 2 --dist loadfile

integration: .venv/has-everything  ## Needs the servers that scripts/install-services installs
	"$(BIN)/pytest" tests/integration

fuzz: .venv/has-everything  ## Random input for the readers and kernels, with bounds checks on
	"$(BIN)/python" -m tests.fuzz $(FUZZ)

lint: .venv/has-everything
	"$(BIN)/ruff" check .
	"$(BIN)/ruff" format --check .
	"$(BIN)/mypy"
	"$(BIN)/lint-imports"

.venv/bin/python:
	$(PYTHON) -m venv .venv

.venv/has-airflow: pyproject.toml requirements.txt | .venv/bin/python
	"$(BIN)/pip" install --quiet --constraint requirements.txt --editable ".[airflow]"
	@touch $@

.venv/has-everything: pyproject.toml requirements.txt | .venv/bin/python
	"$(BIN)/pip" install --quiet --constraint requirements.txt --editable ".[dev]"
	@touch $@ .venv/has-airflow

.env:  ## Secrets for docker-compose.yaml
	umask 077 && $(PYTHON) docker/make_secrets.py >$@
