name: handbook_text
source:
  uri: ../sample/handbook/
  text_record: paragraph
task:
  kind: text
tokenizer:
  name: openai-community/gpt2
  max_length: 128
  pack: true
output:
  uri: ../../output/handbook_text
