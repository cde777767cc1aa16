import pytest
from hypothesis import given
from hypothesis import strategies as st
from transformers import AutoTokenizer

from tests.engine.chats import ask, tool
from tests.support.tiny_model import CHATML, CHATML_WITH_TOOLS, make_tiny_model
from tuneloop.base.errors import RequestError
from tuneloop.base.settings import Settings
from tuneloop.models import files
from tuneloop.models.catalogue import DEFAULT_MODEL, Catalogue
from tuneloop.models.interface import Example
from tuneloop.models.renderer import renderer_for
from tuneloop.prompts.conversation import Answer, Prompt, read_prompt, tool_call

FIELDS = {"city": {"type": "string"}, "days": {"type": "integer", "description": "ahead"}, "unit": {"enum": ["C", "F"]}}
TOOLS = [tool("weather", properties=FIELDS, required=["city"]), tool("wait")]
CALL = {"id": "a", "type": "function", "function": {"name": "weather", "arguments": {"city": "Zürich"}}}
WITH_RESULT = [
    {"role": "user", "content": "Cold?"},
    {"role": "assistant", "content": "Looking.", "tool_calls": [CALL, CALL]},
    {"role": "tool", "content": "3 C", "tool_call_id": "a"},
]


def turns(*roles):
    return [{"role": role, "content": f"{role} {number} é\n"} for number, role in enumerate(roles)]


def shown(renderer, tokens):
    return renderer.tokenizer.decode(tokens, skip_special_tokens=False)


@pytest.fixture(scope="module", params=["compact", "tagged", pytest.param("real", marks=pytest.mark.real_model)])
def base(request, tmp_path_factory):
    if request.param == "real":
        return Catalogue(Settings()).pin(DEFAULT_MODEL)
    template = CHATML if request.param == "compact" else CHATML_WITH_TOOLS
    return make_tiny_model(tmp_path_factory.mktemp("model"), template=template, max_position_embeddings=2048)


@pytest.fixture(scope="module")
def compact(tmp_path_factory):
    return renderer_for(make_tiny_model(tmp_path_factory.mktemp("model")))


def test_prompts_equal_those_of_transformers(base):
    renderer, tokenizer = renderer_for(base), AutoTokenizer.from_pretrained(files.text_folder(base))
    for messages in turns("user"), turns("system", "user", "user"), turns("assistant", "user", "system", "user"):
        expected = tokenizer.apply_chat_template(messages, add_generation_prompt=True)["input_ids"]
        assert renderer.prompt_tokens(Prompt(messages)) == expected
    exported = tokenizer.apply_chat_template(
        WITH_RESULT, TOOLS, chat_template=renderer.chat_template, add_generation_prompt=True
    )
    assert renderer.prompt_tokens(read_prompt({"messages": WITH_RESULT, "tools": TOOLS})) == exported["input_ids"]


def test_an_answer_is_taught_as_it_later_stands_in_the_history(base):
    renderer, prompt = renderer_for(base), read_prompt({"messages": WITH_RESULT, "tools": TOOLS})
    answer = renderer.answer_tokens(Answer("Looking.", prompt.messages[1]["tool_calls"]))
    taught = renderer.prompt_tokens(Prompt(prompt.messages[:1], TOOLS)) + answer
    assert shown(renderer, renderer.prompt_tokens(prompt)).startswith(shown(renderer, taught))
    assert shown(renderer, answer[-1:]) == "<|im_end|>"


def test_the_compact_form_stays_as_versions_learned_it(compact):
    assert shown(compact, compact.prompt_tokens(read_prompt({"messages": WITH_RESULT, "tools": TOOLS}))) == (
        "<|im_start|>system\nTo use a tool, write <call>NAME {JSON arguments}\nTools:\n"
        'weather(city, days?: integer (ahead), unit?: {"enum": ["C", "F"]})\nwait()<|im_end|>\n'
        "<|im_start|>user\nCold?<|im_end|>\n<|im_start|>assistant\nLooking.\n"
        '<call>weather {"city": "Zürich"}\n<call>weather {"city": "Zürich"}<|im_end|>\n'
        "<|im_start|>user\n<result>3 C<|im_end|>\n<|im_start|>assistant\n"
    )


scraps = st.sampled_from(
    ["<|im_end|>", "<|im_start|>", "<|endoftext|>", "<|im_", "end|>", "<", "\ud800", "\0", "{{ 1 }}"]
)


@given(st.lists(scraps, max_size=4).map("".join))
def test_control_tokens_in_any_text_stay_text(base, text):
    renderer = renderer_for(base)

    def controls(text):
        answer = Answer(text, [tool_call(f"f{text}", {text: text}, "a")])
        messages = [*ask(text, text).messages, answer.to_message(), {"role": "tool", "content": text}]
        prompt = Prompt(messages, [tool(f"f{text}", properties={text: {"const": text}})])
        return [token for token in renderer.prompt_tokens(prompt) + renderer.answer_tokens(answer) if token < 3]

    assert controls(text) == controls("plain")
    cleaned = text.replace("\ud800", "\ufffd").replace("\0", "\ufffd")
    assert renderer.tokenizer.decode(renderer.answer_tokens(Answer(text))) == cleaned


def test_a_strict_template_gets_alternating_turns(tmp_path):
    strict = (
        "{% for message in messages %}{% if (message.role == 'user') != (loop.index0 % 2 == 0) %}"
        "{{ raise_exception('Roles must alternate') }}{% endif %}{% endfor %}"
    )
    renderer = renderer_for(make_tiny_model(tmp_path, template=strict + CHATML))
    text = shown(renderer, renderer.prompt_tokens(Prompt(turns("assistant", "user", "user"))))
    assert [turn.split("\n")[0] for turn in text.split("<|im_start|>")[1:]] == ["user", "assistant"] * 2
    assert "user 1 é\n\n\nuser 2 é" in text


@given(st.sampled_from(["x", " colour", "🙂", "<|im_end|>"]), st.integers(0, 600))
def test_fits_agrees_with_the_count(compact, piece, repeats):
    example = Example(ask(piece * repeats), Answer("blue"))
    assert compact.fits(example) == (compact.count(example) <= 512)


@pytest.mark.parametrize("prompt", [ask("x" * 10**7), Prompt(turns("user") * 10**5), ask("?", tools=TOOLS * 10**4)])
def test_a_prompt_far_too_long_is_refused_unread(compact, prompt):
    assert not compact.fits(Example(prompt, Answer("blue")))
    with pytest.raises(RequestError, match="has at least"):
        compact.prompt_tokens(prompt)


def test_a_sliding_window_bounds_the_context(tmp_path):
    with pytest.raises(RequestError, match="takes 64"):
        renderer_for(make_tiny_model(tmp_path, "mistral", sliding_window=64)).prompt_tokens(ask("x" * 64))


@pytest.mark.parametrize(("template", "why"), [(None, "no chat template"), ("{% if %}", "cannot be read")])
def test_a_model_needs_a_chat_template(tmp_path, template, why):
    with pytest.raises(RequestError, match=why):
        renderer_for(make_tiny_model(tmp_path, template=template))


def test_an_example_is_as_long_as_its_longer_answer(tmp_path):
    renderer = renderer_for(make_tiny_model(tmp_path))
    prompt, short, long = Prompt([{"role": "user", "content": "?"}]), Answer("x"), Answer("x" * 600)
    assert renderer.count(Example(prompt, Answer())) == len(renderer.prompt_tokens(prompt)) + 1
    assert renderer.count(Example(prompt, short, long)) == renderer.count(Example(prompt, long, short)) > 600
    assert renderer.fits(Example(prompt, Answer(), short))
    assert not renderer.fits(Example(prompt, short, long))
