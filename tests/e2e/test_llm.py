"""The inference engine in examples/llm, on tiny random models."""

import json
import signal
from types import SimpleNamespace

import llm_reference as reference
import numpy as np
import pytest
from click.testing import CliRunner
from llm_reference import LLAMA, QWEN3
from numpy_layers import relative_error

import tilecc as tc

# isort: split
# Importing llm_reference has put these on the path.
import engine
from chat import Chat
from checkpoint import Checkpoint
from config import PRESETS, ModelError, parse_config
from generate import main
from huggingface_hub.errors import LocalEntryNotFoundError
from template import render_turn

TEMPLATE = "{{ bos_token }} {{ messages[0].content }}{% if add_generation_prompt %} w2{% endif %}"


@pytest.mark.parametrize(("settings", "shards"), [(QWEN3, 1), (LLAMA, 3)], ids=["qwen3", "llama"])
def test_logits_match_numpy(device, tmp_path, monkeypatch, settings, shards):
    monkeypatch.setattr(engine, "PREFILL_CHUNK", 7)
    tensors = reference.random_tensors(settings)
    reference.save_checkpoint(tmp_path, settings, tensors, shards)
    prompt = np.random.default_rng(1).integers(0, 50, 13).tolist()
    running = engine.Engine(parse_config(settings), Checkpoint(str(tmp_path)).read, context=16)
    text, logits = reference.run_greedily(running, prompt, steps=2)
    assert text == prompt + logits.argmax(1).tolist()
    expected = reference.logits(settings, tensors, text[:-1])[len(prompt) - 1 :]
    assert relative_error(logits, expected).max() < 0.03


def test_a_batch_gives_each_prompt_what_it_gets_alone(device, tmp_path, monkeypatch):
    if device == "sim":
        pytest.skip("the kernels are those of the library's tests")
    monkeypatch.setattr(engine, "PREFILL_CHUNK", 12)
    tensors = reference.random_tensors(QWEN3)
    reference.save_checkpoint(tmp_path, QWEN3, tensors, shards=1)
    prompts = [np.random.default_rng(n).integers(0, 50, n).tolist() for n in (3, 8, 15)]
    running = engine.BatchEngine(parse_config(QWEN3), Checkpoint(str(tmp_path)).read, [5, 11, 19])
    new = [[], [], []]
    for number, token in running.generate_all(prompts):
        new[number].append(token)
    assert list(map(len, new)) == [2, 3, 4]
    for prompt, tokens in zip(prompts, new, strict=True):
        alone = reference.logits(QWEN3, tensors, prompt + tokens[:-1])[len(prompt) - 1 :]
        assert (alone.max(1) - alone[np.arange(len(tokens)), tokens]).max() < 0.05


def test_weight_bytes():
    for settings in (QWEN3, LLAMA):
        tensors = reference.random_tensors(settings).values()
        assert parse_config(settings).weight_bytes() == sum(tensor.nbytes for tensor in tensors)
    assert round(parse_config(PRESETS["qwen3-4b"]).weight_bytes() / 1e9, 2) == 8.04


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """A Llama whose tokens are the words w0 to w49."""
    monkeypatch.setenv("TILECC_DEVICE", "cpu")
    reference.save_checkpoint(tmp_path, LLAMA, reference.random_tensors(LLAMA), shards=2)
    tokenizer = {
        "version": "1.0",
        "added_tokens": [],
        "pre_tokenizer": {"type": "WhitespaceSplit"},
        "model": {"type": "WordLevel", "vocab": {f"w{n}": n for n in range(50)}, "unk_token": "w0"},
    }
    (tmp_path / "tokenizer.json").write_text(json.dumps(tokenizer))
    settings = {"chat_template": TEMPLATE, "bos_token": {"content": "w1"}}
    (tmp_path / "tokenizer_config.json").write_text(json.dumps(settings))
    return tmp_path


def generate(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


def test_chat_template(folder):
    assert Chat(Checkpoint(str(folder))).encode("w7 w8") == [1, 7, 8, 2]
    assert Chat(Checkpoint(str(folder))).encode("w7 w8", raw=True) == [7, 8]
    (folder / "chat_template.jinja").write_text("w9 {{ messages[0].content }}", "utf-8-sig")
    assert Chat(Checkpoint(str(folder))).encode("w7 w8") == [9, 7, 8]


def test_generate_prints_text_and_rates_and_stops(folder):
    tensors, text = reference.random_tensors(LLAMA), [1, 7, 8, 2]
    for _ in range(3):
        text.append(int(reference.logits(LLAMA, tensors, text)[-1].argmax()))
    result = generate(folder, "w7 w8", "-n", 3)
    assert result.stdout == "w{} w{} w{}\n".format(*text[4:])
    assert "prefill: 4 tokens" in result.stderr and "decode: 2 tokens" in result.stderr
    (folder / "generation_config.json").write_text(json.dumps({"eos_token_id": [text[5]]}))
    assert generate(folder, "w7 w8", "-n", 3).stdout == f"w{text[4]}\n"


def test_sampling_follows_the_seed(folder):
    texts = [generate(folder, "w7", "-n", 4, "-t", 50, "--seed", seed).stdout for seed in (1, 2, 1)]
    assert texts[0] == texts[2] != texts[1]
    assert len(set(texts[0].split())) > 1


def test_several_prompts_print_what_each_prints_alone(folder):
    options = "-n", 2, "-t", 2, "--top-k", 9, "--top-p", 0.9
    alone = [generate(folder, prompt, *options).stdout for prompt in ("w7 w8", "w9")]
    assert generate(folder, "w7 w8", "w9", *options).stdout == "\n".join(alone)


def test_random_weights(folder, monkeypatch):
    monkeypatch.setitem(PRESETS, "qwen3-4b", QWEN3)
    result = generate("--random-weights", "qwen3-4b", "--prompt-tokens", 5, "-n", 3)
    assert len(result.stdout.split()) == 3 and "prefill: 5 tokens" in result.stderr


def assert_one_line(result, message):
    assert (result.exit_code, result.stdout) == (1, "")
    assert len(result.stderr.splitlines()) == 1 and message in result.stderr


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"model_type": "gpt2"}, "unsupported architecture 'gpt2'"),
        ({"rope_scaling": {"type": "yarn", "factor": 4}}, "unsupported RoPE scaling 'yarn'"),
        ({"rope_scaling": {"rope_type": "llama3"}}, "positive number for original_max_position_embeddings"),
        ({"rope_parameters": {"partial_rotary_factor": 0.5}}, "partial_rotary_factor = 0.5"),
        ({"rope_theta": 0}, "positive number for rope_theta"),
        ({"layer_types": ["full_attention", "sliding_attention"]}, "layer_types"),
        ({"tie_word_embeddings": "false"}, "true or false"),
        ({"head_dim": 10**12}, "unsupported head_dim"),
        ({"eos_token_id": [[1]]}, "eos_token_id in config.json"),
        ({"attention_bias": True}, "attention_bias"),
        ({"hidden_size": None}, "positive integer for hidden_size"),
        ({"intermediate_size": 64}, "config.json implies (64, 48)"),
        ({"num_hidden_layers": 3}, "does not list model.layers.2"),
        ({"max_position_embeddings": 3}, "no room in a context of 3"),
        ({"vocab_size": 5}, "outside the vocabulary"),
    ],
)
def test_unusable_config(folder, change, message):
    (folder / "config.json").write_text(json.dumps(LLAMA | change))
    assert_one_line(generate(folder, "w7"), message)


@pytest.mark.parametrize("name", ["config.json", "tokenizer.json", "model-1.safetensors"])
def test_truncated_or_missing_file(folder, name):
    (folder / name).write_bytes((folder / name).read_bytes()[:-10])
    assert_one_line(generate(folder, "w7"), f"cannot read {name}")
    (folder / name).unlink()
    assert_one_line(generate(folder, "w7"), f"has no {name}")


@pytest.mark.parametrize(
    ("norm", "message"), [(np.ones(48, np.int8), "stored as I8"), (np.full(48, np.nan), "not finite")]
)
def test_unusable_weights(folder, norm, message):
    tensors = reference.random_tensors(LLAMA) | {"model.norm.weight": norm}
    reference.save_checkpoint(folder, LLAMA, tensors, shards=2)
    assert_one_line(generate(folder, "w7"), message)


def test_malformed_index(folder):
    (folder / "model.safetensors.index.json").write_text('{"weight_map": null}')
    assert_one_line(generate(folder, "w7"), "cannot read the weight_map")


def test_missing_folder(folder):
    assert_one_line(generate(folder / "absent", "w7"), "is not a folder")


def test_too_little_memory(folder, monkeypatch):
    monkeypatch.setattr(tc, "memory_info", lambda: SimpleNamespace(free=4 * 10**9))
    assert_one_line(generate("--random-weights", "qwen3-4b"), "need 8.37 GB, and 4.00 GB are free")


def edit(file, **changes):
    file.write_text(json.dumps(json.loads(file.read_text()) | changes))


def test_lengths_left_in_the_tokenizer_are_ignored(folder):
    truncation = {"direction": "Right", "max_length": 2, "strategy": "LongestFirst", "stride": 0}
    padding = {"strategy": {"Fixed": 9}, "direction": "Right", "pad_to_multiple_of": None}
    padding |= {"pad_id": 0, "pad_type_id": 0, "pad_token": "w0"}
    edit(folder / "tokenizer.json", truncation=truncation, padding=padding)
    assert Chat(Checkpoint(str(folder))).encode("w7 w8") == [1, 7, 8, 2]


def test_special_tokens_are_found_wherever_they_are_kept(folder):
    (folder / "special_tokens_map.json").write_text(json.dumps({"bos_token": "w5"}))
    assert Chat(Checkpoint(str(folder))).encode("w7") == [5, 7, 2]
    edit(
        folder / "tokenizer_config.json",
        chat_template={"default": "{{ bos_token }}{{ turn_token }}{{ add_bos_token }}w3"},
        added_tokens_decoder={"50": {"content": "<turn>", "special": True}},
        extra_special_tokens={"turn_token": "<turn>"},
        add_bos_token=True,
    )
    assert Chat(Checkpoint(str(folder))).encode("w7") == [1, 50, 3]


@pytest.mark.parametrize(
    ("template", "text"),
    [
        ("{{ tools is none }} {{ documents is none }}", "True True"),
        ("{{ messages | tojson }}", '[{"role": "user", "content": "<\u00e9>"}]'),
        ("{{ {'b': 1, 'a': 2} | tojson(separators=(',', ':')) }}", '{"b":1,"a":2}'),
        ("{% set x = 1 %}{% generation %}{% set x = 2 %}{{ x }}{% endgeneration %}{{ x }}", "21"),
        ("{% for n in range(3) %}\n  {% if n %}{% break %}{% endif %}\n{{ n }}{% endfor %}", "0"),
    ],
)
def test_the_dialect_of_templates(template, text):
    assert render_turn(template, "<\u00e9>", {}) == text


def test_only_the_hub_can_say_that_a_file_is_absent(tmp_path, monkeypatch):
    def out_of_reach(model, name):
        raise LocalEntryNotFoundError("no connection")

    monkeypatch.setattr("checkpoint.hf_hub_download", out_of_reach)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    cached = tmp_path / "models--some--model"
    for part in ("refs", "snapshots/abc", ".no_exist/abc"):
        (cached / part).mkdir(parents=True)
    (cached / "refs/main").write_text("abc")
    (cached / ".no_exist/abc/chat_template.jinja").touch()
    assert Checkpoint("some/model").find("chat_template.jinja") is None
    with pytest.raises(ModelError, match=r"generation_config.json: no connection"):
        Checkpoint("some/model").json("generation_config.json", optional=True)


def test_ctrl_c_is_no_refusal(folder, monkeypatch):
    monkeypatch.setattr(engine, "load_weights", lambda *_: signal.default_int_handler(signal.SIGINT, None))
    assert generate(folder, "w7").exit_code == 130
