"""A language model rewrites free text as a plain request. What it writes is only ever parsed into a goal."""

import json
import os
import urllib.error
import urllib.request
from urllib.parse import urlsplit

from vla.agent.request import Rewriter
from vla_safety.errors import InputError

KEY_VARIABLE = "OPENAI_API_KEY"
_MOST_TOKENS, _MOST_BYTES, _PATIENCE = 80, 1_000_000, 60.0
_TASK = (
    "Rewrite the user's words as short commands for a robot arm, and write nothing else. Things are "
    "blocks, cylinders, balls, bowls and plates, in red, green, blue, yellow, purple or orange. "
    "If it is no such task, write: no"
)
_EXAMPLES = (
    ("I want the yellow cube to end up inside the purple bowl", "put the yellow block in the purple bowl"),
    ("the green plate should have all of the cylinders", "put every cylinder on the green plate"),
    ("what's the weather like?", "no"),
    (
        "no ball may stay out of the red bowl, bar the blue one",
        "put every ball in the red bowl except the blue ball",
    ),
    ("there shouldn't be anything left on the orange plate", "empty the orange plate"),
    (
        "before the red ball goes to the blue plate, the green block belongs atop the purple block",
        "put the green block on the purple block, then put the red ball on the blue plate",
    ),
    ("match each thing with the dish that looks like it", "sort by colour"),
)


def rewriter_for(name: str, model: str | None) -> Rewriter:
    """`name` is the URL of an OpenAI-compatible API, with its `model`; or a hub name or a folder."""
    if name.lower().startswith(("http://", "https://")):
        if not model:
            raise InputError("an endpoint needs to be told which model; give --llm-model")
        return lambda text: _first_line(_ask_endpoint(name, model, text))
    return _local(name)


def _messages(text: str) -> list[dict[str, str]]:
    turns = [
        {"role": role, "content": said}
        for pair in _EXAMPLES
        for role, said in zip(("user", "assistant"), pair, strict=True)
    ]
    return [{"role": "system", "content": _TASK}, *turns, {"role": "user", "content": text}]


def _first_line(reply: str) -> str:
    return reply.strip().partition("\n")[0][:500]


def _local(name: str) -> Rewriter:
    from transformers import AutoModelForCausalLM, AutoTokenizer

    from vla.models.hub import WEIGHTS_ONLY, loading

    with loading(name):
        tokenizer = AutoTokenizer.from_pretrained(name)
        # Most are stored in bfloat16, which many CPUs can only imitate, slowly.
        model = AutoModelForCausalLM.from_pretrained(name, dtype="float32", **WEIGHTS_ONLY)
    if not tokenizer.chat_template:
        raise InputError(f"{name} is no chat model; name an instruction-tuned one")

    def rewrite(text: str) -> str:
        prompt = tokenizer.apply_chat_template(
            _messages(text), add_generation_prompt=True, return_tensors="pt"
        )
        tokens = model.generate(**prompt, max_new_tokens=_MOST_TOKENS, do_sample=False)[0]
        return _first_line(tokenizer.decode(tokens[prompt["input_ids"].shape[1] :], skip_special_tokens=True))

    return rewrite


def _ask_endpoint(url: str, model: str, text: str) -> str:
    body = {"model": model, "messages": _messages(text), "temperature": 0, "max_tokens": _MOST_TOKENS}
    try:
        request = urllib.request.Request(
            f"{url.rstrip('/')}/chat/completions",
            json.dumps(body).encode(),
            {"Content-Type": "application/json"},
        )
        if key := os.environ.get(KEY_VARIABLE, "").strip():
            request.add_unredirected_header("Authorization", f"Bearer {key}")
        with urllib.request.urlopen(request, timeout=_PATIENCE) as reply:
            return str(json.loads(reply.read(_MOST_BYTES))["choices"][0]["message"]["content"])
    except (OSError, ValueError, LookupError, TypeError) as error:
        why = getattr(error, "reason", "no chat completion")
        raise InputError(
            f"{urlsplit(url).hostname} gave no answer ({why}); check --llm, --llm-model and {KEY_VARIABLE}"
        ) from None
