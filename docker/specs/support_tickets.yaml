name: support_tickets
source:
  uri: s3://raw/tickets/dt={date}/
task:
  kind: classification
tokenizer:
  name: distilbert/distilbert-base-uncased
  max_length: 128
output:
  uri: s3://datasets/support_tickets
airflow:
  wait_minutes: 0  # the sample gets no new days to wait for
