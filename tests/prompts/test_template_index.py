import random

import pytest

from tuneloop.prompts.conversation import Prompt
from tuneloop.prompts.template_index import TemplateIndex, passages
from tuneloop.prompts.templates import Pattern, PromptTexts, Slot, Template

PIECES = ["Sort ", "the ", "mail. ", "$100 ", "\n", "请把", "邮件", "分类。", "a.*(b ", "é", "x" * 40, "  ", "\ud83e"]


def template(*constants):
    system = Pattern(constants, (Slot("line"),) * (len(constants) - 1))
    return Template({"system": system, "user": Pattern(("", ""), (Slot("text"),))})


def texts(system):
    return PromptTexts(Prompt([{"role": "system", "content": system}, {"role": "user", "content": "Hello"}]))


@pytest.mark.parametrize("seed", range(20))
def test_it_finds_exactly_the_templates_that_fit(seed):
    draw = random.Random(seed)
    common = ["".join(draw.choices(PIECES, k=6)) for _ in range(4)]
    known = [
        template(*("Do " + draw.choice(common) + draw.choice(PIECES) for _ in range(draw.randint(1, 3))))
        for _ in range(40)
    ]
    index = TemplateIndex(enumerate(known))
    for one in known:
        system = draw.choice(PIECES).join(one.parts["system"].constants)
        cut = draw.randrange(len(system))
        for prompt in (texts(system), texts(system[:cut] + system[cut + 1 :])):
            expected = [place for place, other in enumerate(known) if other.fits(prompt)]
            assert sorted(index.search(prompt).fitting()) == expected
        assert "".join(passage.text for passage in passages(one)) == "".join(one.parts["system"].constants)


@pytest.mark.parametrize(
    ("rule", "old", "new"),
    [
        ("Name the topic of each message from team {}, and say nothing else, since a program reads it.", "say", "add"),
        ("请把第{}组的每一封邮件按主题分类，只回答类别的名称，不要解释，因为结果由程序读取。", "解释", "翻译"),
    ],
)
def test_an_edit_is_a_near_miss_of_the_closest_of_many_alike(rule, old, new):
    known = [template(rule.format(number)) for number in range(50)]
    index = TemplateIndex(enumerate(known))
    for number in (1, 17, 49):
        (miss,) = index.search(texts(rule.format(number).replace(old, new))).near_misses()
        lacking = "".join(passages(known[number])[place].text for place in miss.lacks)
        assert (miss.owners, old in lacking, len(lacking) < len(rule) / 4) == ([number], True, True)
    assert index.search(texts(rule[: len(rule) // 3] + " Write a verse.")).near_misses() == []
