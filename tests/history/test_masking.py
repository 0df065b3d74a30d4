import json
import random
import string
from pathlib import Path

import pytest

from agent_bridge.search.masking import mask, mask_command
from tests.history import formats
from tests.history.formats import SESSION, append, claude_record

# Put together here, so that scanners do not take this file for a leak.
FILL = "q7Zk2Lm9Xw4Rt8Vb1Nc6Hd3Jf5Gp0Ys2Ua8E"
KEY_LINE = "PRIVATE KEY-----"


@pytest.mark.parametrize(
    ("form", "masked"),
    [
        ("use sk-ant-api03-{}.", "use [secret]."),
        ("sk-proj-{}", "[secret]"),
        ("密钥sk-{}です", "密钥[secret]です"),
        ("(ghp_{})", "([secret])"),
        (r"line\nghp_{}", r"line\n[secret]"),
        ("github_pat_11A_{}", "[secret]"),
        ("xoxb-123-{}", "[secret]"),
        ("AIza{}", "[secret]"),
        ("id AKIA" + "Q7ZK2LM9XW4RT8VB", "id [secret]"),
        ("eyJhbGciOiJIUzI1.eyJzdWIiOiIx.{}", "[secret]"),
        ("postgres://app:p@ss{}@db/main", "postgres://app:[secret]@db/main"),
        ("redis://:hunter@cache", "redis://:[secret]@cache"),
        ("Authorization: Basic {}", "Authorization: Basic [secret]"),
        ("export DB_PASSWORD=swordfish", "export DB_PASSWORD=[secret]"),
        ("DB_PASSWORD=my_old_word", "DB_PASSWORD=[secret]"),
        ("password: swordfish", "password: [secret]"),
        ("\x1b[1mtoken\x1b[0m: \x1b[32m{}\x1b[0m", "token: [secret]"),
        ("password=swordfish", "password=[secret]"),
        ("AWS_SECRET_ACCESS_KEY = a/{}", "AWS_SECRET_ACCESS_KEY = [secret]"),
        ('{{"api_key": "swordfish"}}', '{"api_key": "[secret]"}'),
        ('password: "correct horse, battery"', 'password: "[secret]"'),
        (r"{{\"token\":\"{}\"}}", r"{\"token\":\"[secret]\"}"),
        ("https://x.test/?access_token={}&page=2", "https://x.test/?access_token=[secret]&page=2"),
        ("token: ghp_" + "abcdefghij" * 3, "token: [secret]"),
        ("secret: https://u:pw@host", "secret: [secret]"),
        (f"a -----BEGIN RSA {KEY_LINE}\n{{}}\n-----END RSA {KEY_LINE} b", "a [secret] b"),
        (f"-----BEGIN {KEY_LINE}\n{{}}", "[secret]"),
        ("![](data:image/png;base64,{})", "![](data:image/png;base64,[image data])"),
        ("iVBORw0KGgo{}", "[image data]"),
    ],
)
def test_secrets_are_masked(form, masked):
    assert mask(form.format(FILL)) == masked
    assert mask(masked) == masked


@pytest.mark.parametrize(
    "text",
    [
        "token = response.token",
        "password: string",
        "max_tokens=100000",
        "API_KEY=$API_KEY",
        "secret = load_secret(path)",
        "https://example.com:8080/a@b",
        "git@example.com:org/repo.git",
        "the task-management-and-scheduling-service",
        "connect(user=user, password=password)",
        "connect(password=chosen, token=fresh)",
        "password = getpass()",
        "password = os.environ['DB_PASSWORD']",
        "password: str = Field(min_length=8)",
        "password: Optional[str] = None",
        "private_key: Ed25519PrivateKey",
        "token = oauth2_token",
        "token = base64.b64decode(raw)",
        "token: ${{ secrets.GITHUB_TOKEN }}",
        'api_key = "<your key>"',
        "OPENAI_API_KEY=your-api-key-here",
        'TOKEN_FILE = "secrets/token.txt"',
        "PWD=/home/ana/shop2",
        'TOKEN = "token"',
        '"password": "Enter your password"',
        'print("Password: " + hint + " again")',
        "Password: the word that you chose at sign-up",
        "Give --password to set it, or --token TOKEN.",
        "The password is wrong, and the token is expired.",
        "| token | the secret for HTTP |",
        "sorted(rows, key=itemgetter(1))",
        '<li key="row-12">',
        "public_key = 'MCowBQYDK2VwAyEA7Zk2Lm9Xw4'",
        "bypass=enabled2 monkey=Zq7xK29vLm4Tw",
        "postgres://app:${DB_PASSWORD}@db/main",
        "docker run -u 1000:1000 -p 8080:80 image",
        "mysql -u root -p shop",
        "\x1b[32mpassed\x1b[0m",
        "commit 5f6e183a1e624741bebd3b9c3b004fda5f6e183a",
    ],
)
def test_ordinary_text_is_left_alone(text):
    assert mask(text) == text


NAMES = [
    "password",
    "DB_PASS",
    "MYSQL_PWD",
    "apiKey",
    "client_secret",
    "OPENAI_KEY",
    "SECRET_KEY_BASE",
    "PASSWORD_PROD",
]
# N is the name and V the value.
NOTATIONS = [
    *("N=V", "N = V", "N: V", "export N='V'", 'N := "V"', "'N' => 'V'", '{"N": "V", "port": 1}', "N ?= V"),
    *("**N:** V", "**N**: `V`", "- `N`: `V`", "| N | V |", "N: **V**", "<N>V</N>", "N: |\n  V"),
    *('N: str = "V"', 'const N: string = "V";', 'var N string = "V"', 'env["N"] = "V"', 'connect(N="V")'),
    *("- name: N\n  value: V", '{"name": "N", "value": "V"}', '<add key="N" value="V"/>', "+N=V", "-e N=V image"),
    *("Server=db;N=V;Port=1", "https://x.test/?N=V&page=2"),
]
PLACES = [
    *("API key: V", "--password V", "--token V", "--api-key=V", "The password is V.", "ENV API_TOKEN V"),
    *('setPassword("V")', 'setenv("API_KEY", "V")', "machine x.test login ana password V", "X-Api-Key: V"),
    *("curl -s -u admin:V https://x.test", "mysql -u root -pV shop", "sshpass -p V ssh host", "redis-cli -a V ping"),
    *("docker login -u ana -p V", "CREATE USER ana IDENTIFIED BY 'V'", "ALTER ROLE ana PASSWORD 'V'"),
    "Cookie: session=V",
]


def made_up(chance):
    return "".join(chance.choice(kind) for kind in [string.ascii_letters, string.ascii_letters, string.digits] * 5)


@pytest.mark.parametrize("form", [each.replace("N", "\0", 2) for each in NOTATIONS] + PLACES)
def test_a_value_is_masked_in_any_notation_and_nothing_else_is(form):
    chance = random.Random(form)
    for name in NAMES:
        before, _, after = (part.replace("\0", name) for part in form.rpartition("V"))
        text, masked = f"Use:\n{before}{made_up(chance)}{after}\nThen", f"Use:\n{before}[secret]{after}\nThen"
        assert mask(text) == masked == mask(masked)
        # A tool's arguments are shown as JSON.
        assert mask(json.dumps(text)) == json.dumps(masked)


@pytest.mark.parametrize("value", ["ab&V", "Summer(V)", "abcdef;V", "ab/V", "V#1", "pa$$V", "hunter2", "Winter2027!"])
@pytest.mark.parametrize("form", ["password=V", "DB_PASS=V", "password: V", "--password V", "postgres://app:V@db/x"])
def test_a_password_is_masked_whole(form, value):
    assert mask(form.replace("V", value.replace("V", FILL[:12]))) == form.replace("V", "[secret]")


def test_nothing_in_our_own_source_and_manual_is_taken_for_a_secret():
    root = Path(__file__).parents[2]
    files = [*root.glob("docs/*.md"), *root.glob("src/**/*.py"), *root.glob("src/**/*.js"), *root.glob("src/**/*.html")]
    lines = [line for path in files for line in path.read_text().splitlines()]
    assert len(lines) > 10_000
    assert [line for line in lines if mask(line) != line] == []


@pytest.mark.parametrize(
    ("command", "shown"),
    [
        (f"API_KEY={FILL} ./deploy prod", "API_KEY=[secret] ./deploy prod"),
        (f"PASSWORD={FILL};reboot", "PASSWORD=[secret];reboot"),
        ('PASSWORD="a$(rm -rf src)"', 'PASSWORD="a$(rm -rf src)"'),
        (f"# -----BEGIN {KEY_LINE}\nrm -rf src", f"# -----BEGIN {KEY_LINE}\nrm -rf src"),
    ],
)
def test_a_command_to_approve_keeps_all_that_a_shell_would_act_on(command, shown):
    assert mask_command(command) == shown


def test_a_secret_is_in_no_answer_and_not_in_the_index_file(shelf):
    token = f"ghp_{FILL}"
    path = formats.claude(shelf.home, [("user", f"deploy with {token}")])
    result = {"tool_use_id": "t", "type": "tool_result", "content": token}
    append(path, [claude_record("user", [result]), {"type": "ai-title", "aiTitle": token}])
    shelf.settle()
    assert shelf.texts("deploy") == ["deploy with [secret]"]
    assert shelf.texts(FILL) == shelf.turns(SESSION, tools=True, query=FILL) == []
    assert FILL not in repr((shelf.read(SESSION, tools=True), shelf.stats(SESSION)))
    assert FILL.lower().encode() not in shelf.stored().lower()
