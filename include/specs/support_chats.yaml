name: support_chats
source:
  uri: ../sample/assistant/chats.jsonl
task:
  kind: chat
tokenizer:
  name: HuggingFaceTB/SmolLM2-135M-Instruct
  max_length: 512
output:
  uri: ../../output/support_chats
