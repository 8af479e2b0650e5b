"""Chat templates in three well-known styles. Between « and » is what a marked version marks as generated."""

LLAMA3 = (
    "{{ bos_token }}{% for m in messages %}<|im_start|>{{ m.role }}<repo_name>{{ '\\n\\n' }}"
    "{% if m.role == 'assistant' %}«{% if m.tool_calls %}<filename>{{ m.tool_calls[0].function | tojson }}<file_sep>"
    "{% else %}{{ m.content | trim }}<|im_end|>{% endif %}»"
    "{% else %}{{ m.content | trim }}<|im_end|>{% endif %}{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant<repo_name>{{ '\\n\\n' }}{% endif %}"
)
# Reasoning is dropped from earlier turns, and the last always has a block for it.
QWEN3 = (
    "{% if tools %}<|im_start|>system{{ '\\n' }}{{ tools | tojson }}<|im_end|>{{ '\\n' }}{% endif %}"
    "{% for m in messages %}<|im_start|>{{ m.role + '\\n' }}{% if m.role == 'assistant' %}«"
    "{% set halves = m.content.split('</think>') %}"
    "{% if loop.last %}<think>{{ '\\n' + (halves[0].split('<think>')[-1].strip() if halves[1:] else '') + '\\n' }}"
    "</think>{{ '\\n\\n' }}{% endif %}{{ halves[-1].lstrip() }}"
    "{% for call in m.tool_calls or [] %}<tool_call>{{ call.function | tojson }}</tool_call>{% endfor %}<|im_end|>»"
    "{% else %}{{ m.content }}<|im_end|>{% endif %}{{ '\\n' }}{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant{{ '\\n' }}{% endif %}"
)
# No generation prompt, and the system turn moves into the last question.
MISTRAL = (
    "{% set system = messages[0].content if messages[0].role == 'system' else '' %}{{ bos_token }}"
    "{% for m in messages if m.role != 'system' %}"
    "{% if loop.first and m.role != 'user' %}{{ raise_exception('The user speaks first') }}{% endif %}"
    "{% if m.role == 'assistant' %}«{% if m.tool_calls %}[CALL]{{ m.tool_calls[0].function | tojson }}"
    "{% else %}{{ ' ' + m.content }}{% endif %}{{ eos_token }}»"
    "{% else %}[INST] {% if system and loop.revindex == 2 %}{{ system + '\\n\\n' }}{% endif %}{{ m.content }}[/INST]"
    "{% endif %}{% endfor %}"
)
SMOLLM2_MARKED = (
    "{% for m in messages %}{% if loop.first and m.role != 'system' %}<|im_start|>system{{ '\\n' }}"
    "You are a helpful AI assistant named SmolLM, trained by Hugging Face<|im_end|>{{ '\\n' }}{% endif %}"
    "<|im_start|>{{ m.role + '\\n' }}{% if m.role == 'assistant' %}«{{ m.content }}<|im_end|>»"
    "{% else %}{{ m.content }}<|im_end|>{% endif %}{{ '\\n' }}{% endfor %}"
)


def plain(template):
    return template.replace("«", "").replace("»", "")


def marked(template):
    return template.replace("«", "{% generation %}").replace("»", "{% endgeneration %}")
