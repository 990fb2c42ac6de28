"""Prints files as huggingface_hub finds them. Arguments: REPO REPO_TYPE FILE..."""

import sys
from pathlib import Path

from huggingface_hub import _CACHED_NO_EXIST, hf_hub_download, try_to_load_from_cache
from huggingface_hub.errors import EntryNotFoundError


def content(repo: str, repo_type: str, file: str) -> str:
    try:
        path = hf_hub_download(repo, file, repo_type=repo_type)
    except EntryNotFoundError:
        if try_to_load_from_cache(repo, file, repo_type=repo_type) is _CACHED_NO_EXIST:
            return "known to be absent"
        raise
    return Path(path).read_text(encoding="utf-8")


if __name__ == "__main__":
    for name in sys.argv[3:]:
        print(content(sys.argv[1], sys.argv[2], name))
