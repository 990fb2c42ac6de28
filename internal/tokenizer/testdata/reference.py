"""Answers one JSON request on stdin with what the Python libraries compute for it."""

import json
import os
import sys
import time
from datetime import datetime
from typing import Any, NoReturn

from jinja2 import TemplateError
from jinja2.sandbox import ImmutableSandboxedEnvironment
from tokenizers import Tokenizer

Request = dict[str, Any]


def tokenize(request: Request) -> dict[str, object]:
    tokenizer = Tokenizer.from_file(request["Path"])
    texts = request["Texts"] or []
    started = time.process_time()
    ids = [tokenizer.encode(text, add_special_tokens=False).ids for text in texts]
    seconds = time.process_time() - started
    added = tokenizer.get_added_tokens_decoder()
    return {
        "IDs": ids,
        "Seconds": seconds,
        "Decoded": [tokenizer.decode(ids, skip_special_tokens=False) for ids in request["IDs"] or []],
        "SpecialCount": tokenizer.num_special_tokens_to_add(False),
        "OrdinaryCount": tokenizer.get_vocab_size() - len(added),
    }


def pieces(request: Request) -> list[list[int]]:
    """The size in bytes of each piece of each text."""
    tokenizer = Tokenizer.from_file(request["Path"])
    split = tokenizer.pre_tokenizer.pre_tokenize_str
    return [[len(piece) for piece, _ in split(text)] for text in request["Texts"]]


def normalize(request: Request) -> list[str]:
    normalizer = Tokenizer.from_file(request["Path"]).normalizer
    return [normalizer.normalize_str(text) for text in request["Texts"]]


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
    os.environ["TOKENIZERS_PARALLELISM"] = "false"
    tasks = {task.__name__: task for task in (tokenize, pieces, normalize, chat)}
    json.dump(tasks[sys.argv[1]](json.load(sys.stdin.buffer)), sys.stdout)


if __name__ == "__main__":
    main()
