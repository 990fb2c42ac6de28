"""Answers one JSON request on stdin with what the Python libraries compute for it."""

import json
import sys
import time
from datetime import datetime
from itertools import pairwise
from typing import Any, NoReturn

from jinja2 import TemplateError
from jinja2.sandbox import ImmutableSandboxedEnvironment
from tokenizers import Tokenizer, set_max_threads

Request = dict[str, Any]


def tokenize(request: Request) -> dict[str, object]:
    tokenizer = Tokenizer.from_file(request["Path"]).compile()
    texts = request["Texts"] or []
    started = time.process_time()
    ids = [tokenizer.encode(text, add_special_tokens=False).ids for text in texts]
    seconds = time.process_time() - started
    return {
        "IDs": ids,
        "Seconds": seconds,
        "Decoded": [tokenizer.decode(ids, skip_special_tokens=False) for ids in request["IDs"] or []],
        "SpecialCount": len(tokenizer.encode("")),
        "OrdinaryCount": len(set(tokenizer.get_vocab().values()) - tokenizer.added_tokens.keys()),
    }


def pieces(request: Request) -> list[list[int]]:
    """The size in bytes of each piece of each text, from a model with a token for each byte that marks a piece's last."""
    with open(request["Path"], encoding="utf-8") as file:
        spec = json.load(file)
    letters = {token: byte for token, byte in spec["model"]["vocab"].items() if byte < 256}
    lasts = {token + "</w>": byte + 256 for token, byte in letters.items()}
    spec["model"] = {"type": "BPE", "vocab": letters | lasts, "merges": [], "end_of_word_suffix": "</w>"}
    tokenizer = Tokenizer.from_str(json.dumps(spec | {"added_tokens": []})).compile()
    ends = ([i for i, token in enumerate(tokenizer.encode(text).ids, 1) if token >= 256] for text in request["Texts"])
    return [[end - start for start, end in pairwise([0, *each])] for each in ends]


def normalize(request: Request) -> list[str]:
    tokenizer = Tokenizer.from_file(request["Path"]).compile()
    return [tokenizer.decode(tokenizer.encode(text), skip_special_tokens=False) for text in request["Texts"]]


def raise_exception(message: str) -> NoReturn:
    raise TemplateError(message)


def chat(request: Request) -> list[str]:
    """Renders conversations with the Jinja2 options that transformers uses."""
    with open(request["Path"], encoding="utf-8") as file:
        config = json.load(file)
    environment = ImmutableSandboxedEnvironment(trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"])
    template = environment.from_string(config["chat_template"])
    tokens = {
        name: token["content"] if isinstance(token, dict) else token
        for name, token in config.items()
        if name.endswith("_token") and isinstance(token, (str, dict))
    }
    return [
        template.render(
            messages=[{"role": m["Role"], "content": m["Content"]} for m in messages],
            add_generation_prompt=True,
            tools=None,
            documents=None,
            raise_exception=raise_exception,
            strftime_now=datetime.now().astimezone().strftime,
            **tokens,
        )
        for messages in request["Conversations"]
    ]


def main() -> None:
    set_max_threads(1)
    tasks = {task.__name__: task for task in (tokenize, pieces, normalize, chat)}
    json.dump(tasks[sys.argv[1]](json.load(sys.stdin.buffer)), sys.stdout)


if __name__ == "__main__":
    main()
