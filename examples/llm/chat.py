"""Text to tokens and back."""

import json
from copy import copy
from typing import Any

from checkpoint import Checkpoint, failing_as
from template import render_turn
from tokenizers import Tokenizer

INCOMPLETE = "\N{REPLACEMENT CHARACTER}"


def _read_tokenizer(checkpoint: Checkpoint, settings: dict[str, Any]) -> Any:
    # A file saved after training may still say to cut or pad each text to a length.
    description = checkpoint.json("tokenizer.json") | {"truncation": None, "padding": None}
    with failing_as("cannot read tokenizer.json"):
        added = {token["id"]: token for token in description.get("added_tokens") or ()}
        flags = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized", "special"), False)
        for number, token in settings.get("added_tokens_decoder", {}).items():
            added.setdefault(int(number), {"id": int(number), **flags, **token})
        description["added_tokens"] = [added[number] for number in sorted(added)]
        tokenizer = Tokenizer.from_str(json.dumps(description))
        # From version 1, a tokenizer is compiled before use.
        return tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer


def _special_tokens(checkpoint: Checkpoint, settings: dict[str, Any]) -> dict[str, str]:
    """`bos_token` and the like, for the template. Older models keep them in a file of their own."""
    if "added_tokens_decoder" not in settings:
        settings = settings | checkpoint.json("special_tokens_map.json", optional=True)
    named = {name: token for name, token in settings.items() if name.endswith("_token")}
    if isinstance(extra := settings.get("extra_special_tokens"), dict):
        named |= extra
    texts = {
        name: token.get("content") if isinstance(token, dict) else token for name, token in named.items()
    }
    return {name: text for name, text in texts.items() if isinstance(text, str)}


class Chat:
    def __init__(self, checkpoint: Checkpoint) -> None:
        settings = checkpoint.json("tokenizer_config.json", optional=True)
        self._tokenizer = _read_tokenizer(checkpoint, settings)
        file = checkpoint.find("chat_template.jinja")
        self._template = file.read_text("utf-8-sig", "replace") if file else settings.get("chat_template")
        self._special_tokens = _special_tokens(checkpoint, settings) if self._template else {}
        self.stop_tokens: set[int] = set()
        for name in ("config.json", "generation_config.json"):
            ends = checkpoint.json(name, optional=True).get("eos_token_id")
            with failing_as(f"cannot read eos_token_id in {name}"):
                if ends is not None:
                    self.stop_tokens.update(map(int, ends if isinstance(ends, list) else [ends]))
        self._unshown: list[int] = []
        self._shown: list[int] = []

    def another(self) -> "Chat":
        """One that shows a text of its own."""
        chat = copy(self)
        chat._shown, chat._unshown = [], []
        return chat

    def encode(self, prompt: str, raw: bool = False) -> list[int]:
        """The prompt as a user's turn of a chat; or as it is, if `raw` or if the model has no template."""
        is_chat = bool(self._template) and not raw
        text = self._as_turn(prompt) if is_chat else prompt
        with failing_as("cannot encode the prompt"):
            return list(self._tokenizer.encode(text, add_special_tokens=not is_chat).ids)

    def _as_turn(self, prompt: str) -> str:
        with failing_as("cannot apply the chat template"):
            template = self._template
            if isinstance(template, list):
                template = {entry["name"]: entry["template"] for entry in template}
            text = template["default"] if isinstance(template, dict) else template
            return render_turn(text, prompt, self._special_tokens)

    def show(self, token: int) -> str:
        """The text that one more token adds: none while a character is incomplete."""
        self._unshown.append(token)
        # Whether a token starts with a space can depend on the one before it.
        before, after = (self._tokenizer.decode(ids) for ids in (self._shown, self._shown + self._unshown))
        if after.endswith(INCOMPLETE) or len(after) <= len(before):
            return ""
        self._shown, self._unshown = self._unshown, []
        return after[len(before) :]
