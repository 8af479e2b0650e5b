name: support_instructions
source:
  uri: ../sample/assistant/instructions.jsonl
task:
  kind: instruction
  prompt: alpaca
tokenizer:
  name: HuggingFaceTB/SmolLM2-135M-Instruct
  max_length: 512
  pack: true
output:
  uri: ../../output/support_instructions
