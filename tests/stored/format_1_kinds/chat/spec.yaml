name: chat
source:
  uri: raw/{date}/
task: {kind: chat}
split: {ratios: {train: 0.6, validation: 0.2, test: 0.2}}
tokenizer: {name: ../tokenizer, max_length: 96, pack: true, num_proc: 1}
output: {uri: dataset, format: parquet, keep: id}
