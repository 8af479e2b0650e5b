name: instruction
source:
  uri: raw/{date}/
task: {kind: instruction, prompt: plain}
split: {ratios: {train: 0.6, validation: 0.2, test: 0.2}}
tokenizer: {name: ../tokenizer, max_length: 64, pack: false, num_proc: 1}
output: {uri: dataset, format: arrow, keep: id}
