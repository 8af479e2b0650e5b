FROM apache/airflow:3.4.1-python3.11
ARG EXTRAS=airflow
COPY --chown=airflow:root pyproject.toml README.md requirements.txt /opt/shardline/
COPY --chown=airflow:root include/shardline /opt/shardline/include/shardline
# celery is named so that the lock's version replaces the image's: 5.7 breaks Airflow's Celery provider.
RUN pip install --no-cache-dir --constraint /opt/shardline/requirements.txt \
    "/opt/shardline[${EXTRAS}]" apache-airflow-providers-celery apache-airflow-providers-postgres celery "psycopg[binary]"
