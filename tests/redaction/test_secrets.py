"""Secrets and phone numbers in the places where people paste them. What must go is written «KIND|value»."""

import random
import string

import pytest

from tests.redaction.test_rules import PLANTED, RANDOM, REDACTOR

HEX = "258d75ebcc741abee87f15899282625a"

TAKEN = [
    *(f"it rejects «key|{prefix}{RANDOM}» since Monday" for prefix in ("fw_", "csk-", "sb_secret_", "ABSK", "AQ.Ab8")),
    f"a prefix that nobody has listed: «key|zork_live_{RANDOM}».",
    f"https://api.telegram.org/bot«key|123456789:AA{RANDOM}»/getMe https://mainnet.infura.io/v3/«key|{HEX}»",
    f"open https://example.com/reset-password/«key|{RANDOM}» or https://example.com/hooks/17/«key|{HEX}»?a=1",
    f"git clone https://«key|{HEX}»@example.com/org/repo.git",
    f"AZURE_OPENAI_KEY=«key|{HEX}»\nOPENAI_API_KEY_2=«key|{HEX}»\nSECRET_KEY_BASE=«key|{HEX}»",
    f"STRIPE_SECRET_EU_WEST=«key|{RANDOM}» apiKeyProd: '«key|{RANDOM}»' TOKEN2=«key|{HEX}»",
    "DB_PASSWORD_PROD=«key|sunshine»\nPASSWORD_REPLICA=«key|hunter22»\nDB_PASSWORD=«key|user_input»",
    f'{{"api_key_eu": "«key|{RANDOM}»", "password_2": "«key|sunshine»"}}',
    "CREATE USER 'app'@'%' IDENTIFIED BY '«key|it''s me»'; alter user a identified with sha2 by \"«key|sunshine»\";",
    "ALTER ROLE app WITH LOGIN PASSWORD '«key|sunshine»'; create user app password '«key|moon»';",
    "CREATE USER scott IDENTIFIED BY «key|tiger»; SET PASSWORD FOR app = '«key|sunshine»';",
    "mysql -h db -u root -p«key|sunshine» shop && mysqldump -uroot -p'«key|a b»' shop",
    "sshpass -p «key|sunshine» ssh -p 22 host; docker login -u ada \\\n  -p «key|sunshine» registry",
    "redis-cli -h cache -a «key|sunshine» ping; sqlcmd -S db -U sa -P '«key|sunshine»'",
    f"tool --db-password «key|sunshine» --client-secret «key|{HEX}» --token «key|abc12345def» --verbose",
    "openssl pkcs12 -export -passout pass:«key|sunshine»; htpasswd -bc users ada «key|sunshine»",
    "echo 'root:«key|sunshine»' | chpasswd\nENV DB_PASSWORD «key|sunshine»\nrequirepass «key|sunshine»",
    "INSERT INTO users (id, name, password) VALUES (1, 'a, b', '«key|moon»'), (uuid(), 'c', '«key|it''s»');",
    "CREATE LOGIN a WITH PASSWORD = N'«key|sunshine»'; sqlplus scott/«key|tiger»@orcl",
    "net user bob «key|sunshine» /add; smbclient -U bob%«key|sunshine» //host/share",
    "docker run -e DB_PASS=«key|sunshine» -e DB_PASSWORD_REPLICA=«key|moon» app",
    "X-Api-Key: «key|kjhgfdsaqwertyuiop»\nMAPS_KEY=«key|Qw3rTy-7iOpAs9f-GhJkLz»",
    "machine example.com login ada password «key|sunshine»",
    "env:\n  - name: DB_PASSWORD\n    value: «key|sunshine»\n  - name: DB_HOST\n    value: db",
    f'- name: "API_TOKEN"\n  value: "«key|{HEX}»"\npassword: |\n  «key|sunshine»',
    "<add key=\"SmtpPassword\" value=\"«key|sunshine»\"/> define('DB_PASSWORD', '«key|sunshine»');",
    "[db]\npassword = «key|correct_horse_battery»\nhttps://example.com/?password=«key|new_value»",
    "我的密码是«key|abc12345»请帮我重置。密码改成«key|Xy9!pass»了，新密码«key|88886666»也不行",
    "パスワードは«key|sunshine»です。パスワードを「«key|Abc12345»」に変更しました。暗証番号は«key|4821»です",
    "비밀번호는 «key|abc12345»입니다",
    "Ada, «phone|07911123456», Leeds; «phone|09012345678»までお願いします。«phone|0639981234»",
    "有问题找我«phone|13812345678»就行 «phone|138 1234 5678»",
    "«phone|090ー1234ー5678» «phone|03(1234)5678» «phone|（03）1234-5678» TEL«phone|03-1234-5678» «phone|0120-123-456»",
    "«phone|０９０ー１２３４ー５６７８»まで",
]

KEPT = [
    f"https://example.com/acme/auth/commit/{HEX}\npassword = credentials\nINSERT INTO t (a, key) VALUES ('b', 'c')",
    "token = base64.b64encode(raw)\nsecret = sha256(seed)\npassword = user_input\nconnect(password=db_pass)",
    "self.password = candidate\nconst password = await ask();\nlogin(user=name, password=answer)\n$password = $given;",
    "password = hashedInput\ntoken = this.oauth2.token\npassword = args.db1_password\npassword: newValue",
    "PASSWORD_MIN_LENGTH=12 TOKEN_URL=https://example.com/oauth2/token password_changed_at: 2024-03-15T12:30",
    f"API_KEY_ID={HEX} secret_name=prod/db/main2 token_count=123456789 tokenAddress: 0x{HEX}",
    f"chatcmpl-{RANDOM} sha512-{RANDOM} photo_{RANDOM}.png https://example.com/document/d/{RANDOM}/edit",
    "https://example.com/auth/getting-started-with-oauth https://example.com/login/forgotten-password-help",
    "hf_hub_download_with_progress_bar pat_AbstractSingletonProxyFactoryBean",
    "mysql -u root -p shop; docker login --password-stdin; use the --password flag; ssh -p 2222; mkdir -p a/b",
    "ALTER USER app WITH PASSWORD '<password>'; IDENTIFIED BY '%s'; the body was identified by dental records",
    "- name: DB_PASSWORD\n  valueFrom:\n    secretKeyRef:\n      name: db\n- name: TOKEN_TTL\n  value: 3600",
    'tool --password "$DB_PASSWORD" --token-file /run/token --max-tokens 10000000',
    "我的密码是什么？我忘记了。密码是6位数字吗？密码：请联系客服。密码为8-16位",
    "パスワードは再設定できますか？パスワードは8文字以上で入力してください。パスワードはGoogleアカウントと同じですか",
    "ISBN 0306406152, order 0639981234, https://example.com/runs/13812345678, 订单号13812345678, run 13812345678",
]


@pytest.mark.parametrize("case", TAKEN + KEPT)
def test_exactly_the_planted_values_go(case):
    text, expected = PLANTED.sub(r"\2", case), PLANTED.sub(r"[redacted:\1]", case)
    assert REDACTOR.json(text).value == expected
    assert REDACTOR.json(expected).counts == {}


@pytest.mark.parametrize("letters", [string.ascii_letters, string.ascii_letters + string.digits, "0123456789abcdef"])
@pytest.mark.parametrize("line", ["I used hf_{}", "gsk_{} fails", "api_key: {}", "MAPS_KEY={}", "API_TOKEN_EU={}"])
def test_a_random_token_goes_whatever_it_is_made_of(line, letters):
    draw = random.Random(0)
    tokens = ["".join(draw.choices(letters, k=34)) for _ in range(300)]
    assert [token for token in tokens if token in REDACTOR.json(line.format(token)).value] == []


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        (f"{'1234567890' * 4} db password=abc123", "key"),
        (f"tool --key{'_db' * 100_000}_password abc12345", "key"),
        (f"I'm Ada Byron. Ada {'y ' * 60}! Byron", "name"),
    ],
    ids=["digits before a name", "a name of many suffixes", "particles between names"],
)
def test_a_text_that_can_be_read_in_countless_ways_is_read_once(text, kind):
    assert kind in REDACTOR.json(text).counts
