# Needs only make and any Python 3. scripts/install makes .venv, with the Python that .python-version names.
PORT ?= 8080
FUZZ ?= --seconds 300
BIN := $(CURDIR)/.venv/bin
# The tests start hundreds of processes, each of which would otherwise compile Shardline again.
PYTEST := PYTHONDONTWRITEBYTECODE= "$(BIN)/pytest" --dist loadfile --no-loadscope-reorder
# End to end, through a shell, Airflow and the trainers, so it counts as an integration test.
MANUAL := tests/docs/test_examples.py

WITH_AIRFLOW := $(shell grep ^AIRFLOW airflow.env) \
	AIRFLOW_HOME="$(CURDIR)/.airflow" \
	AIRFLOW__CORE__DAGS_FOLDER="$(CURDIR)/dags" \
	AIRFLOW__CORE__LOAD_EXAMPLES=False \
	AIRFLOW__CORE__PARALLELISM=4 \
	AIRFLOW__API__HOST=127.0.0.1 \
	AIRFLOW__API__PORT=$(PORT) \
	AIRFLOW__API__BASE_URL=http://127.0.0.1:$(PORT) \
	HF_HUB_DISABLE_TELEMETRY=1 \
	SHARDLINE_BIN="$(BIN)" PATH="$(CURDIR)/scripts/loopback:$$PATH"

.PHONY: demo airflow test slow-tests integration fuzz lint install-airflow install-dev

demo: install-airflow  ## Run the example DAG on include/sample, with no servers
	@$(WITH_AIRFLOW) "$(BIN)/python" scripts/demo.py

airflow: install-airflow  ## Serve Airflow's UI on 127.0.0.1
	@echo "http://127.0.0.1:$(PORT), as admin, with the password in .airflow/simple_auth_manager_passwords.json.generated"
	@$(WITH_AIRFLOW) airflow standalone

test: install-dev
	$(PYTEST) -n 2 -m "not slow" --ignore $(MANUAL)

slow-tests: install-dev  ## Every code point, the GPU simulator, a stop at every write, a year of nights
	$(PYTEST) -n 2 -m slow

# One worker more than there are cores, since these tests often wait for a server.
integration: install-dev  ## Needs the servers that scripts/install-services installs
	$(PYTEST) -n 3 tests/integration $(MANUAL)

fuzz: install-dev  ## Random input for the readers and kernels, with bounds checks on
	"$(BIN)/python" -m tests.fuzz $(FUZZ)

lint: install-dev
	"$(BIN)/ruff" check .
	"$(BIN)/ruff" format --check .
	"$(BIN)/mypy"
	"$(BIN)/lint-imports"

install-airflow install-dev:
	@scripts/install $(@:install-%=%)

.env:  ## Secrets for docker-compose.yaml
	uv=$$(scripts/find-uv) && secrets=$$("$$uv" run --no-project docker/make_secrets.py) && umask 077 && echo "$$secrets" >$@
