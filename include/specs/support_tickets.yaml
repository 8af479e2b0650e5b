name: support_tickets
schedule: "0 2 * * *"
source:
  uri: ../sample/tickets/dt={date}/
task:
  kind: classification
  text: text
  label: label
clean:
  min_chars: 10
tokenizer:
  name: distilbert/distilbert-base-uncased
  max_length: 128
output:
  uri: ../../output/support_tickets
  keep: [id, text]
airflow:
  wait_minutes: 0  # the sample gets no new days to wait for
