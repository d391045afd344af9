"""Text to tokens and back."""

from datetime import datetime
from typing import NoReturn

from checkpoint import Checkpoint, failing_as
from config import ModelError
from jinja2.sandbox import ImmutableSandboxedEnvironment
from tokenizers import Tokenizer

INCOMPLETE = "\N{REPLACEMENT CHARACTER}"


def _refuse(message: str) -> NoReturn:
    raise ModelError(f"the chat template refuses the prompt: {message}")


class Chat:
    def __init__(self, checkpoint: Checkpoint) -> None:
        with failing_as("cannot read tokenizer.json"):
            tokenizer = Tokenizer.from_file(str(checkpoint.path("tokenizer.json")))
            # From version 1, a tokenizer is compiled before use.
            self._tokenizer = tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer
        self._settings = checkpoint.json("tokenizer_config.json", optional=True)
        file = checkpoint.find("chat_template.jinja")
        self._template = (
            file.read_text("utf-8-sig", "replace") if file else self._settings.get("chat_template")
        )
        self.stop_tokens: set[int] = set()
        for name in ("config.json", "generation_config.json"):
            ends = checkpoint.json(name, optional=True).get("eos_token_id")
            with failing_as(f"cannot read eos_token_id in {name}"):
                if ends is not None:
                    self.stop_tokens.update(map(int, ends if isinstance(ends, list) else [ends]))
        self._unshown: list[int] = []
        self._shown: list[int] = []

    def encode(self, prompt: str, raw: bool = False) -> list[int]:
        """The prompt as a user's turn of a chat; or as it is, if `raw` or if the model has no template."""
        is_chat = bool(self._template) and not raw
        text = self._as_turn(prompt) if is_chat else prompt
        with failing_as("cannot encode the prompt"):
            return list(self._tokenizer.encode(text, add_special_tokens=not is_chat).ids)

    def _as_turn(self, prompt: str) -> str:
        # The template comes with the model, so it runs in a sandbox.
        environment = ImmutableSandboxedEnvironment(
            trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
        )
        special_tokens = {
            name: token.get("content") if isinstance(token, dict) else token
            for name, token in self._settings.items()
            if name.endswith("_token") and token
        }
        with failing_as("cannot apply the chat template"):
            template = self._template
            if isinstance(template, list):
                template = {entry["name"]: entry["template"] for entry in template}["default"]
            return environment.from_string(template).render(
                messages=[{"role": "user", "content": prompt}],
                add_generation_prompt=True,
                raise_exception=_refuse,
                strftime_now=datetime.now().strftime,
                **special_tokens,
            )

    def show(self, token: int) -> str:
        """The text that one more token adds: none while a character is incomplete."""
        self._unshown.append(token)
        # Whether a token starts with a space can depend on the one before it.
        before, after = (self._tokenizer.decode(ids) for ids in (self._shown, self._shown + self._unshown))
        if after.endswith(INCOMPLETE) or len(after) <= len(before):
            return ""
        self._shown, self._unshown = self._unshown, []
        return after[len(before) :]
