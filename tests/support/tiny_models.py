"""Small random language models, and CPU stand-ins for the GPU kernels that keep packed sequences apart.

A stand-in knows only what `transformers` passes to it, so it leaks wherever the real kernel would.
"""

from importlib import import_module
from itertools import pairwise

import torch
from torch.nn import functional
from transformers import (
    AutoConfig,
    AutoModelForCausalLM,
    AutoModelForSequenceClassification,
    modeling_flash_attention_utils,
)

FLASH = "flash_attention_2"
_ATTENTION = {"num_attention_heads": 2, "num_key_value_heads": 2, "intermediate_size": 16, "head_dim": 8}
_LINEAR = {f"linear_{name}": 2 for name in ("key_head_dim", "value_head_dim", "num_key_heads", "num_value_heads")}
_SETTINGS = {
    "llama": _ATTENTION,
    "mixtral": _ATTENTION,
    "gpt2": {"num_attention_heads": 2},
    "lfm2": _ATTENTION | {"layer_types": ["conv", "full_attention"]},
    "qwen3_5_text": _ATTENTION | _LINEAR | {"layer_types": ["linear_attention", "full_attention"], "head_dim": 16},
    "bloom": {"num_attention_heads": 2},
    "mamba": {},
    "minimax": _ATTENTION,
    "openai-gpt": {"num_attention_heads": 2},
    "roberta": {"num_attention_heads": 2, "intermediate_size": 16, "is_decoder": True},
}


def tiny_model(name, attention=None, **settings):
    torch.manual_seed(0)
    settings = {"vocab_size": 50257, "hidden_size": 16, "num_hidden_layers": 2} | _SETTINGS[name] | settings
    model = AutoModelForCausalLM.from_config(AutoConfig.for_model(name, **settings))
    if attention:
        model.config._attn_implementation = attention
    return model


def tiny_classifier(classes):
    torch.manual_seed(0)
    sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1, "intermediate_size": 8}
    rates = {"hidden_dropout_prob": 0, "attention_probs_dropout_prob": 0, "initializer_range": 0.5}
    return AutoModelForSequenceClassification.from_config(
        AutoConfig.for_model("bert", num_labels=classes, **sizes, **rates)
    )


def flash_attn_func(q, k, v, dropout_p=0.0, softmax_scale=None, causal=False):
    q, k, v = (each.transpose(1, 2) for each in (q, k, v))
    return functional.scaled_dot_product_attention(q, k, v, is_causal=causal, scale=softmax_scale).transpose(1, 2)


def flash_attn_varlen_func(
    q, k, v, cu_seqlens_q, cu_seqlens_k, max_seqlen_q, max_seqlen_k, dropout_p=0.0, softmax_scale=None, causal=False
):
    assert (cu_seqlens_q.dtype, cu_seqlens_k.dtype, type(max_seqlen_q)) == (torch.int32, torch.int32, int)
    out = torch.zeros_like(q)
    for (start, stop), (first, last) in zip(pairwise(cu_seqlens_q), pairwise(cu_seqlens_k), strict=True):
        queries, keys = slice(start, min(stop, start + max_seqlen_q)), slice(first, min(last, first + max_seqlen_k))
        out[queries] = flash_attn_func(q[None, queries], k[None, keys], v[None, keys], 0, softmax_scale, causal)[0]
    return out


def use_flash_attention(monkeypatch):
    module = modeling_flash_attention_utils
    functions = flash_attn_func, flash_attn_varlen_func, None, module._pad_input, module._unpad_input
    monkeypatch.setattr(module, "_lazy_imports", lambda *_, **__: functions)
    monkeypatch.setattr(module, "_loaded_implementation", None)


def use_hybrid_kernels(monkeypatch):
    lfm2, qwen = (import_module(f"transformers.models.{name}.modeling_{name}") for name in ("lfm2", "qwen3_5"))
    convolve, delta_rule = qwen.causal_conv1d_fn, qwen.torch_chunk_gated_delta_rule

    def causal_conv1d_fn(states, weight, bias=None, activation=None, seq_idx=None, **_):
        if seq_idx is None:
            return convolve(states, weight, bias, activation)
        assert (seq_idx.dtype, seq_idx.shape) == (torch.int32, states[:, 0].shape)
        parts = states.split(seq_idx[0].unique_consecutive(return_counts=True)[1].tolist(), -1)
        return torch.cat([convolve(part, weight, bias, activation) for part in parts], -1)

    def chunk_gated_delta_rule(q, k, v, g, beta, cu_seqlens=None, **options):
        if cu_seqlens is None:
            return delta_rule(q, k, v, g, beta, **options)
        assert len(q) == 1
        parts = [[each[:, start:stop] for each in (q, k, v, g, beta)] for start, stop in pairwise(cu_seqlens)]
        normalize = options["use_qk_l2norm_in_kernel"]
        return torch.cat([delta_rule(*part, use_qk_l2norm_in_kernel=normalize)[0] for part in parts], 1), None

    monkeypatch.setattr(lfm2, "causal_conv1d_fn", causal_conv1d_fn)
    monkeypatch.setattr(qwen, "causal_conv1d_fn", causal_conv1d_fn)
    monkeypatch.setattr(qwen, "torch_chunk_gated_delta_rule", chunk_gated_delta_rule)
