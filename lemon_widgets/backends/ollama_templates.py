"""A chat template in Ollama's own language, for a GGUF file whose Jinja template Ollama cannot use.

Before 0.30, Ollama only matches a file's template against a list of old ones. With no match, it sends the model
the bare text of a message, and the model goes on with that text as a base model would.
"""

from typing import Any

_STOP = {"stop": ["<|im_start|>", "<|im_end|>"]}
_TOOLS = """{{ if .Tools }}

You may call these functions:
<tools>
{{- range .Tools }}
{{ .Function }}
{{- end }}
</tools>
To call one, reply with its name and arguments as JSON, in these tags:
<tool_call>
{"name": <function name>, "arguments": <JSON object>}
</tool_call>{{ end }}"""
_CALLS = """{{ if .ToolCalls }}<tool_call>
{{- range .ToolCalls }}
{"name": "{{ .Function.Name }}", "arguments": {{ .Function.Arguments }}}
{{- end }}
</tool_call>{{ end }}"""
# Ollama learns the tags from the text around this field.
_THOUGHT = "{{ if .Thinking }}<think>{{ .Thinking }}</think>{{ end }}"
_SWITCH = "{{ if .Think }}<think>\n{{ else }}<think>\n\n</think>\n\n{{ end }}"
_MODE = "Reasoning Mode: {{ if .Think }}/think{{ else }}/no_think{{ end }}\n\n"


def template_for(jinja: str) -> dict[str, Any] | None:
    """The fields of `/api/create` that stand for this Jinja template, or None if it is not of the ChatML family."""
    if "<|im_start|>" not in jinja or "<|im_sep|>" in jinja:
        return None
    has_switch = "enable_thinking" in jinja
    thinks = has_switch or "<think>" in jinja.rpartition("add_generation_prompt")[2]
    if "<function=" in jinja:  # Ollama has code of its own for Qwen's calls in XML
        return dict.fromkeys(["renderer", "parser"], "qwen3.5" if thinks else "qwen3-coder")
    calls_tools, mode = "<tool_call>" in jinja, _MODE * ("/no_think" in jinja)
    system = "<|im_start|>system\n" + mode + "{{ .System }}" + _TOOLS * calls_tools + "<|im_end|>\n"
    parts = [
        system if mode else "{{ if or .System" + " .Tools" * calls_tools + " }}" + system + "{{ end }}",
        '{{ range .Messages }}{{ if eq .Role "assistant" }}<|im_start|>assistant\n',
        _THOUGHT * thinks + "{{ .Content }}" + _CALLS * calls_tools + "<|im_end|>\n",
        '{{ else if eq .Role "tool" }}<|im_start|>user\n<tool_response>\n{{ .Content }}\n</tool_response><|im_end|>\n',
        '{{ else if eq .Role "user" }}<|im_start|>user\n{{ .Content }}<|im_end|>\n',
        "{{ end }}{{ end }}<|im_start|>assistant\n",
        _SWITCH if has_switch else "<think>\n" * thinks,
    ]
    return {"template": "".join(parts), "parameters": _STOP}
