"""Reasoning goes, in whatever it is wrapped. An answer about the wrappers stays."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tuneloop.prompts.conversation import Answer
from tuneloop.providers.formats.reasoning import without_reasoning


def kept(text):
    return without_reasoning(Answer(text)).text


@pytest.mark.parametrize("answer", ["billing", "card arrival", '"Yes", she said.', '{"intent": "</think>"}'])
@pytest.mark.parametrize(
    "wrapper",
    [
        "<think>An invoice.</think>@",
        "\n<think>\n\n</think>\n\n@",
        "<think>an invoice</think> @",
        "<think> the user asks.</think> @",
        '<think>They say "invoice"</think>@',
        "<think> the user asks\n</think>\n@",
        "<THINKING>\nAn invoice.\n</THINKING>\n@",
        "<thought>An invoice.</thought>@",
        "<reasoning>An invoice.</reasoning><reasoning>Surely.</reasoning>@",
        "<scratchpad>An invoice.</scratchpad>\n@",
        "<seed:think>An invoice.</seed:think>@",
        "<think>I end with `</think>` later.</think>@",
        "[THINK]An invoice.[/THINK]@",
        "◁think▷An invoice.◁/think▷@",
        "<|begin_of_thought|>\nHm.\n<|end_of_thought|>\n<|begin_of_solution|>\n@\n<|end_of_solution|>",
        "<|START_THINKING|>Hm.<|END_THINKING|><|START_RESPONSE|>@<|END_RESPONSE|>",
        "<|channel>thought\nAn invoice.<channel|>@",
        "<|channel|>analysis<|message|>Hm.<|end|><|start|>assistant<|channel|>final<|message|>@<|return|>",
        "analysisThey ask about an invoice.assistantfinal@",
        '<details type="reasoning" done="true">\n<summary>Thought</summary>\n> Hm.\n</details>\n@',
        "They ask about an invoice.\n</think>\n\n@",
        "They ask about an invoice.</think>@",
        "So I will say:\n</think>\n\n@",
        "So it is an invoice</think>\n\n@",
        "</think>\n\n@",
        "An invoice.\n[/THINK]@",
    ],
)
def test_reasoning_is_dropped(wrapper, answer):
    assert kept(wrapper.replace("@", answer)) == answer


@pytest.mark.parametrize(
    "text",
    ["<think>They ask. billing", "<think>\nthey ask", "[THINK]Hm", "<thinking>Hm.</thinking>", "Hm.\n</think>\n"],
)
def test_reasoning_alone_leaves_nothing(text):
    assert kept(text) == ""


@pytest.mark.parametrize(
    "text",
    [
        "The model ends its reasoning with </think> and then answers.",
        "Split the text at </think>",
        "Split at `</think>`.",
        "It is simple. </think> closes the block.",
        "</think> is the closing tag.",
        "<think> is the tag that opens it.",
        "<think> and </think> are the two tags.",
        "<think> opens the block, and </think> closes it.",
        "<think>...</think> holds the reasoning.",
        "<think> is closed by </think>",
        "<think> opens a block, like this:\n<think>\nHm.\n</think>\nSix.",
        "<think></think> tags wrap the reasoning.",
        "To close it, write\n</think>\non its own line.",
        "It ends here.\n\n    </think>\n\nThen comes the answer.",
        "<think>, like any tag, must be closed.",
        "R1 writes <think>its thoughts.</think> Then it answers.",
        "For example:\n<think>\nHm.\n</think>\nSix.",
        "The closing tag is:\n</think>\nNothing else ends it.",
        "Use this.\n```\n</think>\n```",
        'answer = text.split("</think>")[-1]',
        '{"text": "Hm.</think>Six"}',
        "推理以</think>结束。",
        "<details>\n<summary>More</summary>\nText.\n</details>\nAfter.",
        "analysis of the data",
        "  Indented, and plain.\n",
    ],
)
def test_an_answer_that_talks_about_a_tag_stays_whole(text):
    assert kept(text) == text


@given(st.lists(st.sampled_from(["<think>", "</think>", "[THINK]", "ſ", "`", '"', "\n", " ", "a", "B.", "```"])))
def test_what_is_kept_is_the_end_of_the_text(parts):
    text = "".join(parts)
    assert text.endswith(kept(text))
