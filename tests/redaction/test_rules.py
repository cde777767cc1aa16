"""Texts as people and programs write them. What must go is written «KIND|value»."""

import re

import pytest

from tuneloop.base.settings import RedactionSettings
from tuneloop.redaction.redactor import Redactor

REDACTOR = Redactor(RedactionSettings())
PLANTED = re.compile(r"«(\w+)\|(.*?)»", re.DOTALL)
# Keys are put together here, so that no scanner of repositories takes them for real ones.
RANDOM = "q7Zk2LmX9vRt4Bn8Wc3Yd6Hs1Jp5Fg0AeUoI"
DASHES = "-" * 5

TAKEN = [
    f"OPENAI_API_KEY=«key|sk-proj-{RANDOM}»",
    f"use «key|sk-ant-api03-{RANDOM}», or «key|sk-{RANDOM}».",
    f"«key|ghp_{RANDOM}» «key|hf_{RANDOM}» «key|AIza{RANDOM}» «key|xoxb-1234-5678-{RANDOM}»",
    f"our own keys look like «key|tl-{'3fa9' * 12}»",
    f"id «key|AKIA{RANDOM[:16].upper()}»\naws_secret_access_key = «key|{RANDOM}/+ab»",
    f"got «key|eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiIxIn0.{RANDOM}».",
    f"curl -H 'Authorization: Bearer «key|{RANDOM}»' https://api.example.com",
    "Authorization: Basic «key|YWRhOmxvdmVsYWNl»",
    "curl -s -u ada:«key|engine» https://example.com",
    f"«key|{DASHES}BEGIN RSA PRIVATE KEY{DASHES}\n{RANDOM}\nab==\n{DASHES}END RSA PRIVATE KEY{DASHES}»\nThanks",
    f"«key|{DASHES}BEGIN PRIVATE KEY{DASHES}\n{RANDOM}\n{RANDOM}»\nand then it was cut off",
    "postgres://app:«key|s3cr@t!»@db.example.com:5432/app and redis://:«key|letmein»@cache",
    "postgres://u:«key|p/ss»@db:5432/x amqp://app:«key|/7b+Q/x=»@[::1]/jobs",
    f"user_«key|sk-{RANDOM}» MY_«key|ghp_{RANDOM}»",
    f"https://files.example.com/a?sig=«key|{RANDOM}%2B%3D»&sv=1 /b?sv=1&sig=«key|{RANDOM}/+a»",
    "phone%3D«phone|%2B14155552671»%26é%3D«phone|%28415%29%20555-0132» «email|ada%2540example%2Eorg»",
    "next=%2Fin%3Fpassword%3D«key|hunter2»%26page%3D2",
    "请联系«phone|13812345678»，或拨打«phone|13912345678»",
    "Server=db;User Id=sa;Password=«key|Tr0ub&dor»;Encrypt=true",
    f"GET /login?token=abc&password=«key|sunshine»&api_key=«key|{RANDOM}»&page=2",
    "my password is «key|hunter2». My wifi password is «key|sunshine» and it fails",
    "I changed the password to «key|Winter2025!» yesterday",
    "the password for the admin account is «key|c0rrect-horse»",
    "log in as ada with password «key|hunter22» please",
    "DB_PASSWORD='«key|correct horse battery»'\n  password: «key|swordfish»\n<password>«key|abc»</password>",
    'config = {"clientSecret": "«key|a1b2c3d4e5f6»", "retries": 3};',
    "My PIN is «key|4821», CVV: «key|123»",
    "Mein Passwort ist «key|Sommer2024». 密码是«key|abc12345»，谢谢",
    f"X-Api-Key: «key|{RANDOM}»",
    "Write to <«email|ada.l+news@mail.example.co.uk»>, '«email|o'neil@example.ie»' or mailto:«email|A@B.ORG».",
    "«email|jürgen.müller@bücher.example» «email|иван@пример.рф» «email|用户@例子.中国»",
    "请联系«email|li.wei@example.cn»谢谢",
    r"https://example.com/?to=«email|ada%40example.org»&x=1 and \n«email|bob@example.org»",
    "«phone|+1 (415) 555-0132», «phone|415.555.0132», «phone|(415) 555-0132 ext. 12», «phone|1-800-555-0199»",
    "«phone|+44 20 7946 0958»; «phone|+4915123456789»; «phone|+33 6 39 98 12 34»; «phone|0049 30 23125123»",
    "«phone|+91 98765 43210»; «phone|+81-3-1234-5678»; «phone|+55 (11) 91234-5678»; «phone|+7 (495) 123-45-67»",
    "«phone|020 7946 0958»; «phone|06 39 98 12 34»; «phone|030/23125123»; «phone|090-1234-5678»",
    "«phone|+1 415 555 0132» 24 hours a day, «phone|415-555-0132» «phone|415-555-0133»",
    "Call me at «phone|555-0132» 3 times, or text «phone|4155550132».",
    "Phone: «phone|555 0132», «phone|555 0133» or «phone|555 0134»",
    "My number is «phone|9876543210» and «phone|5550132» is my old number",
    "Tel.: «phone|23125123», Fax-Nr. «phone|23125124», phone # «phone|4155550132»",
    "Rufen Sie mich unter «phone|23125123» an. Llámame al «phone|612 345 678». Appelez-moi au «phone|0639981234».",
    "我的手机号是«phone|13812345678»。電話：«phone|０３－１２３４－５６７８» Мой телефон «phone|8 916 123 45 67»",
    "tel:«phone|+14155550132» «phone|+33\u00a06\u00a039\u00a098\u00a012\u00a034» «phone|415–555–0132»",
    "2024-03-15 «phone|020 7946 0958» at 12:30 «phone|020 7946 0959»; Tel:«phone|02079460958»",
    "Ada, «phone|415 555 0132»; ph «phone|0412345678»; token=«key|qzkmxvrtbnwc» Bearer «key|abc.def.ghi»",
    "17,Ada,«phone|415-555-0132»,2024,«card|4111111111111111»,«ssn|219-09-9999»",
    "«card|4111 1111 1111 1111» 12/27, «card|5555-5555-5555-4444», «card|3782 822463 10005»",
    "order 48213 «card|4012888888881881» «card|6011111111111117»",
    "card number «card|9792030000000000»",
    "«iban|DE89 3704 0044 0532 0130 00» «iban|gb82west12345698765432» and «iban|NO93 8601 1117 947» too",
    "IBAN:«iban|FR14 2004 1010 0505 0001 3M02 606».",
    "«ssn|219-09-9999», SSN «ssn|219099999», social security number is «ssn|219 09 9999»",
    '«ip|203.0.113.7» - - [10/Oct/2024:13:55:36 +0000] "GET / HTTP/1.1" 200 2326',
    "from «ip|10.0.0.12»:8080 to «ip|8.8.8.8». Range «ip|192.168.1.1»-«ip|192.168.1.9», «ip|172.16.0.0»/12",
    "[«ip|2001:db8::1»]:443 addr:«ip|fe80::1ff:fe23:4567:890a»%eth0 «ip|2001:0db8:85a3:0000:0000:8a2e:0370:7334».",
    "update the DNS to «ip|1.1.1.1», peer «ip|::ffff:198.51.100.4»",
]

KEPT = [
    "At 1790000000013 and 1790000000, on 2024-03-15 12:30:45.123456, 2024-03-15T12:30:45+02:00 or 15.03.2024",
    "Call me on 2024-03-15 or 03/15/2024, between 0900-1700. We called on 01-02-2024 10:30.",
    "Order 112-3456789-1234567, order number 415-555-0132, invoice INV-2024-000123, ticket #4155550132",
    "I called about order 12345678. Tracking: 1Z999AA10123456784, 9400 1000 0000 0000 0000 00",
    "Order ID: 4111111111111111, reference 219-09-9999",
    "The phone costs $1299.99, or 1 299 000 €; revenue rose +12 500 000 to 1,234,567,890.",
    "version 1.2.3.4, v10.0.19041.1, Chrome/120.0.0.0, pkg==4.9.3.1, upgraded from 2.1.0.3 to 2.1.0.4",
    "OID 1.3.6.1.4.1.311, section 3.2.1.4, lib-1.2.3.4.jar, listening on 0.0.0.0 and 127.0.0.1, mask 255.255.255.0",
    "550e8400-e29b-41d4-a716-446655440000 and 12345678-1234-4111-1111-111111111111",
    "commit 4111111111111111abcdef0123456789abcdef01, sha256:9f86d081884c7d659a2feaa0c55ad015a3bf4f1b2b0b822cd15d6c15",
    "ISBN 978-0-306-40615-7, 0-306-40615-2, 9780306406157, doi 10.1000/182",
    "at 37.7749295, -122.4194155 or +48.8583701 +2.2944813; pi is 3.4111111111111111",
    "2019 2020 2021 2022 2023 2024, scores 10 20 30 40, 200 500 1000, card 4111 1111 1111 1112",
    "I forgot my password. My password is incorrect, the password is too short and my password is expired.",
    "Reset your password: go to Settings. The password is case-sensitive. My PIN is blocked. A password is 8 letters.",
    "The token is invalid, each token is approximately four letters, the key is consistency, max_tokens=4096",
    "Bearer authentication uses Authorization: Bearer <token> or Bearer $TOKEN, api_key=YOUR_API_KEY",
    'password = os.environ["DB_PASSWORD"]\ndef login(password: str, token: Optional[str]):\n  f(password=password)',
    "password: ${DB_PASSWORD}\ntoken = response.access_token\nPWD=/home/ada\nsorted(rows, key=operator.itemgetter)",
    "sk-learn-is-a-library-for-python, task-1234567890abcdefghij, pk_customer_orders_2024",
    "a[1::2], a[1000::2], std::vector, Face::add, ::1, 00:1A:2B:3C:4D:5E, 12:30:45",
    "@ada wrote logo@2x.png, react@18.2.0, git@github.com:org/repo.git, @app.route, 3@4.50",
    "DE89 3704 0044 0532 0130 01 fails its checksum",
    "The API call took 1234567 ms. Send a message to 1000000 users. Population 8336817, ZIP 94103-1234.",
    "Mobile users: 1234567, messages: 7654321, we reached 2345678 in May; mysql://<user>:<password>@<host>",
    "http://localhost:5173/@vite/client http://host:${PORT}/@ada file://C:/code/@types cache_key_9f86d081884c7d659a2f",
    "?at=2024-03-15T12%3A30%3A45%2B02%3A00 sig=0.0000123 请联系客服，订单号123456789012",
    "https://example.com:8080/a/1234567890?id=9876543210",
]


@pytest.mark.parametrize("case", TAKEN + KEPT)
def test_exactly_the_planted_values_go(case):
    text, expected = PLANTED.sub(r"\2", case), PLANTED.sub(r"[redacted:\1]", case)
    assert REDACTOR.json(text).value == expected
    assert REDACTOR.json(expected).counts == {}
