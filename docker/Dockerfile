FROM apache/airflow:slim-3.4.1-python3.14
ARG EXTRAS=airflow
COPY --chown=airflow:root pyproject.toml README.md constraints.txt /opt/shardline/
COPY --chown=airflow:root include/shardline /opt/shardline/include/shardline
RUN uv pip install --no-cache --compile-bytecode --constraint /opt/shardline/constraints.txt \
    "/opt/shardline[${EXTRAS}]" apache-airflow-providers-celery apache-airflow-providers-postgres "psycopg[binary]"
