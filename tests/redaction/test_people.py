"""Names, addresses, birth dates and personal numbers. What must go is written «KIND|value»."""

import json
import re
from datetime import date

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tuneloop.base.settings import RedactionSettings
from tuneloop.prompts.conversation import Answer, Prompt, tool_call
from tuneloop.prompts.templates import MARK
from tuneloop.redaction.redactor import Redactor
from tuneloop.redaction.surrogates import fill_answer, fill_prompt, originals

REDACTOR = Redactor(RedactionSettings())
PLANTED = re.compile(r"«(\w+)\|(.*?)»", re.DOTALL)

TAKEN = [
    "Today is Friday. The customer is «name|Obinna Halvorsen». The caller is «name|Maria», from Leeds.",
    "My name is «name|Thandiwe Okonkwo» and I need help. «name|OKONKWO» is how the card spells it.",
    "hi, my name is «name|oluwaseun adeyemi» and my card is late",
    "Hello, I'm «name|Zoltán». I am «name|Priya Raman» from accounts",
    "Hi, this is «name|Ngozi» from the Leeds branch",
    "This is «name|Maria de la Cruz». «name|Cruz»'s card is lost.",
    "Dear Ms. «name|O'Brien-Takahashi»,\nDr. «name|Li» will see you. Ask for «name|O'Brien-Takahashi».",
    "Hi «name|Marisol», sorry about that! Thanks, «name|Tom». hey «name|sarah» can you look?",
    "Hi there, it's «name|Priyanka Venkataraman». Thank you for your patience, «name|Zephyrine».",
    "Hi «name|Zephyrine» I need help. «name|Okonkwo» speaking, go on. «name|Anna» here.\n-- \n«name|Ebo Quansah»",
    "Full name: «name|Quill, Zephyrine»\nPatient: «name|Ebo Quansah»\n<firstName>«name|Zed»</firstName>",
    "«address|123 Main St. Springfield, IL 62704» or «address|Unit 5/23 George Street, Sydney NSW 2000»",
    "Dr. «name|Quansah» is the one who treats my son. Write to «address|Apt 4, 12 Oak Hollow».",
    "Good morning «name|Yevgenia»!",
    "My name is «name|Xiadani Long» and it took long. I'm «name|Li Na».",
    'id,name,dob,address\r\n1,«name|Ifeoma Eze»,«birth_date|1988-04-12»,"«address|Kaevu 94, Tartu»"\r\n2,«name|Olu»,,',
    "| First name | Plan |\n|---|---|\n| «name|Ifeoma» | Pro Plus |\n| «name|Ólafur» | Basic |\nThanks",
    "On Tue, Mar 4, 2025 at 9:14 AM «name|Chidi Anagonye» <«email|c@example.org»> wrote:",
    "From: «name|Eze, Olu» <«email|o@example.org»>\n\nOn 4 March, «name|Tamsin Greig» wrote:",
    "Hi team, «name|Sandeep Kulkarni» here from finance. Talk soon,\n«name|Yolanda»",
    "Hi «name|Tom» and «name|Xenia»,\nReported by: «name|Olu Ade»\nEmergency contact: «name|Rosalind Achebe» (sister)",
    "Chat\n[10:02] «name|Marta Silva»: hello\nAgent («name|Joyce»): hi",
    'Extract: {"name": "«name|Ifeoma Eze»", "age": 33} and {"customer": {"name": "«name|Olu»"}}',
    'customer:\n  name: «name|Ifeoma Eze»\n  plan: pro\n\nUser(name="«name|Olu Ade»")',
    '{"lastName": "«name|Long»", "assigned_to": "«name|Olu Ade»", "contactPerson": "«name|Ifeoma»"}',
    "«address|12 The Green, Richmond TW9 1LX» or «address|Rose Cottage, Mill Lane, Oxford OX1 2AB»",
    "It is late.\n\nKind regards,\n«name|J. R. Whitfield»\nHead of Sales",
    "Please refund it. Thanks,\n«name|Bartholomew»",
    "Please refund it.\n- «name|Anna»",
    "Name：«name|Xiadani Quispe»\nPlan: Pro\nFirst name: «name|ulrich»",
    "Customer: «name|Peter Novak», cardholder: «name|TEODOR VASK», last_name=«name|Eze»",
    "From: «name|Wanjiru Kamau» <«email|wk@example.org»>",
    "«name|Laura»: Is it sent?\n«name|Ahmed»: Yes, «name|Laura».",
    "My name is «name|Will Hunt». I will hunt for it. Will you tell «name|Will»? See mark_will.",
    "Ich heiße «name|Jörg Übelacker». Sehr geehrte Frau «name|Maier», viele Grüße\n«name|Annika»",
    "Je m'appelle «name|Élodie Marchand». Bonjour Madame «name|Roux», cordialement, «name|Thibault»",
    "Me llamo «name|Íñigo Ruiz». Mi chiamo «name|Gianluca». Meu nome é «name|Thiago». Ik heet «name|Sjoerd».",
    "Меня зовут «name|Аркадий Волков». Здравствуйте, «name|Зоя»!",
    "我叫«name|王小明»，请问«name|王小明»的订单到了吗？«name|李»先生您好",
    "«name|山田太郎»と申します。«name|佐藤»様、お世話になっております。",
    "제 이름은 «name|김민수»입니다. «name|김민수»님 안녕하세요",
    "Ship it to «address|1600 Larkspur Avenue, Apt 4B, Springfield, IL 62704-1234» by Friday.",
    "I live at «address|Flat 3, 22 Acacia Road, London NW1 6XE». Thanks",
    "«address|221B Baker Street\nLondon NW1 6XE»\nThanks for all",
    "send it to «address|12 elm street» please, or «address|350 5th Ave, New York, NY 10118», order 48213",
    "«address|77 N. Orchard Drive» and «address|PO Box 1142, Tulsa, OK 74101»",
    "Ich wohne in der «address|Gartenstraße 12a, 10115 Berlin». «address|Kölner Str. 5» ist alt.",
    "«address|14 rue de la Paix, 75002 Paris» ou «address|Calle de Alcalá 42, 28014 Madrid»",
    "«address|Via Garibaldi 7, 20121 Milano»; «address|Rua das Flores, 120»",
    "«address|Kerkstraat 9, 1017 GC Amsterdam»",
    "«address|ул. Ленина, д. 5, кв. 12»",
    "地址：«address|北京市朝阳区建国路88号»，谢谢",
    "住所は«address|東京都新宿区西新宿2丁目8番1号»です",
    "«address|서울특별시 강남구 테헤란로 152»",
    "DOB: «birth_date|03/05/1990», date of birth is «birth_date|May 3rd, 1990»",
    "I was born on «birth_date|3 May 1990».",
    "My birthday is «birth_date|March 14». Date of birth (dd/mm/yyyy): «birth_date|1984-11-30»",
    "Geburtsdatum: «birth_date|14.03.1985». Je suis née le «birth_date|2 février 1979».",
    "Nací el «birth_date|7 de julio de 1992».",
    "生年月日：«birth_date|1990年5月3日»。我«birth_date|1988年1月2日»出生",
    "My passport number is «passport|X1234567». Is «passport|x1234567» valid? Reisepass: «passport|C01X00T47»",
    "Passport no. «passport|533380006», 护照号码是«passport|E12345678»",
    "Account number «account|12345678», sort code «account|20-45-67», routing number: «account|021000021»",
    "my account is «account|0044 5566 7788» and «account|004455667788» is frozen; Kontonummer «account|9876543210»",
    "National ID: «national_id|8001015009087», Aadhaar «national_id|2345 6789 0123»",
    "driver's license «national_id|D1234567»",
    "«national_id|AB 12 34 56 C», «national_id|12345678Z», «national_id|529.982.247-25»",
    "«national_id|RSSMRA85T10A562S»",
    "身份证«national_id|11010519491231002X»，«national_id|900101-1234567»",
    '{"customer": {"name": "«name|Thandiwe»"}, "note": "for «name|Thandiwe»", "firstName": "«name|li»"}',
    '{"name": "«name|Oyelaran»", "age": 31}',
    '{"name": "«name|Xiadani Quispe»"}',
    '{"name": {"first": "«name|Ebo»", "last": "«name|Quansah»"}}',
    '{"name": "«name|Anna Berg»", "type": "refund"}',
    '{"address": {"line1": "«address|Bygget 91»"}, "street": "«address|Am Markt»"}',
    '{"shipping_address": "«address|Kaevu 94, Tartu»"}',
    '{"dob": "«birth_date|1990-05-03»", "passportNumber": "«passport|AB123456»", "bank_account": "«account|31926819»"}',
    '[{"ParameterKey": "DbPassword", "ParameterValue": "«key|abc»"}, {"label": "Surname", "value": "«name|Eze»"}]',
]

KEPT = [
    "The customer is Premium. The user is Canadian, the caller is angry and the patient is In Surgery today.",
    "Who was Marie Curie? Albert Einstein was born on 14 March 1879, and Barack Obama (born August 4, 1961) later.",
    "Hi, Michael Jordan played for which team? Who sang Hey Jude? This is Isaac Newton's law. It's Paris.",
    "Hello World! Hi there, Dear Customer, Dear Sir or Madam, Hi Team, Hello, How are you? Thanks, I will.",
    "I'm Canadian. I am Sorry. I'm OK, I am in London, I'm not sure. This is Great! Ich bin Lehrer.",
    "My name is wrong on the card, my name is spelled badly and my name is not there. my name is misspelled.",
    "Thanks,\nThe Support Team\nBest regards,\nCustomer Service",
    "Product name: Blue Widget\nname: build\nFrom: Paris\nTo: Sofia\nUser: Hello there\nQuestion: Why?",
    "Generally speaking, click here. Sorry, Apple Pay. first_name = given; last_name: str; a 2 way street",
    "Dr. Jonas Salk is known for a vaccine. The first head of the institute was Prof. Meitner. Goodbye, Lenin!",
    "Hello! I'm ChatGPT. Use MS Word. It took 20 ms. Then we left.",
    "It is a 5 minute drive, 2 miles down the road. In 2008 Wall Street fell. I have 3 Visa cards for Test Suite 2.",
    "We moved to Python 3, shipped to 5 March buyers, met at Terminal Gate 12 and sent it via Route 66.",
    "The address is wrong. My email address is new. Pay via PayPal 2 times.",
    "My account is 5 years old, the account was 1500.00 short, account 2024-03-15, my passport expires 2031-04-05",
    "Order 12345678A, born in 1990, the birthday party is on 3 May, released on 03/05/1990",
    "皆様、お客様、仕様です。你好，请问怎么退款？고객님 선생님",
    '{"name": "get_weather", "arguments": {"city": "Victoria"}}',
    '{"name": "Wireless Mouse", "price": 12, "artist": {"name": "Taylor Swift"}, "author": "Jane Austen"}',
    '{"name": "Marie Curie", "born": 1867}',
    '{"first_name": "", "last_name": "N/A", "file_name": "Annual Report", "ip_address": "host 12"}',
    '{"address": "0x7f3a"}',
    "name,price\nBlue Widget,3\n\n| Name | Field |\n|---|---|\n| Marie Curie | Physics |",
    "Dear Amazon, my company name is Globex. Hi, this is Urgent. Jane Austen wrote: a letter",
    "Name: Wireless Mouse\nPrice: $20\n\n- name: Install Tools\n  run: make\n\n{'name': 'Blue Widget', 'price': 3}",
    '{"labels": [{"name": "Feature Request"}], "status": {"name": "Pending Review"}, "id": "acct_1032D82eZvKYlo2C"}',
    "Buy a 2 TB Hard Drive or a Series 9 Sport Loop. Step 1 Click Close",
]


def chat(*texts, **fields):
    roles = ["user", "assistant"] * len(texts)
    return Prompt([{"role": role, "content": text} for role, text in zip(roles, texts, strict=False)], **fields)


def both(prompt, answer):
    return REDACTOR.redact_sample(lambda sample: (sample.prompt(prompt), sample.answer(answer)), "s")


def remembered_from(text):
    return REDACTOR.redact_sample(lambda sample: (sample.json(text), sample.mention_digests()), "s", b"secret")[1]


@pytest.mark.parametrize("case", TAKEN + KEPT)
def test_exactly_the_planted_values_go(case):
    text, expected = PLANTED.sub(r"\2", case), PLANTED.sub(r"[redacted:\1]", case)
    assert REDACTOR.json(text).value == expected
    assert REDACTOR.json(expected).counts == {}
    if text.startswith(("{", "[")):
        assert REDACTOR.json(json.loads(text)).value == json.loads(expected)


@pytest.mark.parametrize("kind", ["name", "address", "birth_date", "passport", "account", "national_id"])
def test_each_kind_can_be_switched_off(kind):
    redactor = Redactor(RedactionSettings(off=[kind]))
    texts = [PLANTED.sub(r"\2", case) for case in TAKEN]
    assert kind in REDACTOR.json(texts).counts
    assert REDACTOR.json(texts).counts.keys() - redactor.json(texts).counts.keys() == {kind}


@pytest.mark.parametrize(
    ("question", "reply"),
    [
        ("May I have your full name?", "«name|Thandiwe Okonkwo»"),
        ("May I have your full name?", "Why do you need it?"),
        ("May I have your full name?", "no thanks"),
        ("What is your date of birth?", "It's «birth_date|3 May 1990»"),
        ("Please give me your account number.", "«account|31926819»"),
        ("What is your delivery address?", "«address|Kaevu 94, Tartu»"),
        ("Which order is it?", "31926819"),
    ],
)
def test_a_question_says_what_its_reply_is(question, reply):
    redacted = REDACTOR.prompt(chat("Help", question, PLANTED.sub(r"\2", reply)), "s")
    assert redacted.value.question == PLANTED.sub(r"[redacted:\1]", reply)


def test_a_name_that_only_the_answer_gives_goes_from_every_part():
    tools = [{"type": "function", "function": {"name": "book", "description": "Books for Ngozi"}}]
    prompt = chat('{"who": "ngozi"}', "A table for NGOZI?", tools=tools)
    assert REDACTOR.prompt(prompt, "s").counts == {}
    asked, answered = both(prompt, Answer("Hi Ngozi, done.", [tool_call("book", {"for": "Ngozi"}, "c1")]))
    assert "ngozi" not in repr([asked, answered]).lower()
    assert (asked.counts, answered.counts) == ({"name": 3}, {"name": 2})
    assert REDACTOR.prompt(prompt, "s").counts == {}


def test_a_name_leaves_keys_and_schemas_whole():
    tools = [{"type": "function", "function": {"name": "lookup"}}]
    answer = Answer(tool_calls=[tool_call("lookup", {"function": 1}, "c1")])
    asked, answered = both(chat("My name is Function Lookup", tools=tools), answer)
    assert (asked.counts, asked.value.tools, answered.value) == ({"name": 1}, tools, answer)


def test_each_word_of_a_name_keeps_its_stand_in():
    asked, answered = both(chat("I am Ngozi Eze, not Mr. Okafor"), Answer("Ngozi|Eze|Okafor"))
    first, last, other = fill_answer(answered.value, answered.marks, "s").text.split("|")
    assert fill_prompt(asked.value, asked.marks, "s").question == f"I am {first} {last}, not Mr. {other}"
    assert len({first, last, other, "Ngozi", "Eze", "Okafor"}) == 6


def test_a_stand_in_that_a_model_repeats_is_the_prompts_own():
    asked = REDACTOR.prompt(chat("I am Ngozi Eze"), "s")
    last = fill_prompt(asked.value, asked.marks, "s").question.split()[-1]
    written = REDACTOR.answer(Answer(f"Dear Ms. {last},"), "s")
    marks = REDACTOR.redact_sample(lambda sample: originals(written.marks, "s", asked.marks, sample.entry), "s")
    assert written.counts == {"name": 1}
    assert fill_answer(written.value, marks, "s").text == f"Dear Ms. {last},"


@pytest.mark.parametrize("written", ["3 May 1990", "May 3rd, 1990", "03/05/1990", "1990年5月3日"])
def test_a_birth_dates_stand_in_follows_the_layout(written):
    asked, answered = both(chat(f"Date of birth: {written}"), Answer('{"dob": "1990-05-03"}'))
    made_up = date.fromisoformat(json.loads(fill_answer(answered.value, answered.marks, "s").text)["dob"])
    expected = {
        "3 May 1990": f"{made_up.day} {made_up:%B %Y}",
        "May 3rd, 1990": f"{made_up:%B} {made_up.day}, {made_up.year}",
        "03/05/1990": f"{made_up:%d/%m/%Y}",
        "1990年5月3日": f"{made_up.year}年{made_up.month}月{made_up.day}日",
    }
    assert fill_prompt(asked.value, asked.marks, "s").question == f"Date of birth: {expected[written]}"
    assert made_up != date(1990, 5, 3)


@pytest.mark.parametrize(
    "text",
    [
        "My name is [redacted:name].",
        "[redacted:address]",
        "DOB [redacted:birth_date]",
        "passport [redacted:passport]",
        "account [redacted:account]",
        "national ID [redacted:national_id]",
    ],
)
def test_stand_ins_vary_and_are_real_enough_to_be_redacted(text):
    filled = [fill_answer(Answer(text), [], f"s{n}").text for n in range(100)]
    assert len(set(filled)) > 85
    assert [value for value in filled if REDACTOR.json(value).value != text] == []


def test_what_is_remembered_finds_a_value_again_and_needs_the_secret():
    mention_digests = remembered_from("I am Ngozi Eze, account number 3192 6819. 我叫王小明。I live at Kaevu 94, Tartu")
    later = "Tell ngozi and 王小明 that 31926819 at Kaevu 94 is open, as Nelson Mandela's was in 1994."
    expected = (
        "Tell {0} and {0} that [redacted:account] at [redacted:address] is open, as Nelson Mandela's was in 1994."
    )

    def redacted(salt, secret):
        return REDACTOR.redact_sample(lambda sample: sample.json(later), salt, secret, mention_digests).value

    assert redacted("s", b"secret") == expected.format("[redacted:name]")
    assert redacted("other", b"secret") == redacted("s", b"guess") == later


invented = st.lists(st.text("bdgkzé", min_size=4, max_size=7).map(str.title), min_size=1, max_size=60, unique=True)


@settings(max_examples=40, derandomize=True, deadline=None)
@given(invented, st.sampled_from(["{}", "({})", "{}'s", '{{"x": "{}"}}', "请{}来", "a\n{}."]))
def test_any_number_of_names_go_wherever_they_stand(people, around):
    people = [f"Q{name.lower()}a" for name in people]
    mentions = [around.format(name) for name in people]
    cues = " ".join(f"Mr. {name}," for name in people)
    now = REDACTOR.json([mentions, cues]).value[0]
    later = REDACTOR.redact_sample(lambda sample: sample.json(mentions), "s", b"secret", remembered_from(cues)).value
    assert now == later == [around.format("[redacted:name]")] * len(people)


WORDS = [word for case in TAKEN for word in re.split(r"( )", PLANTED.sub(r"\2", case))]


@settings(max_examples=300, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from([*WORDS, "\n", "İ", "{", "\u00a0"]), max_size=30).map(" ".join))
def test_any_mixture_has_an_entry_for_each_mark_and_can_be_filled(text):
    redacted = REDACTOR.prompt(chat(text), "s")
    assert [entry.partition(":")[0] for entry in redacted.marks] == MARK.findall(redacted.value.question)
    assert not MARK.search(fill_prompt(redacted.value, redacted.marks, "s").question)
