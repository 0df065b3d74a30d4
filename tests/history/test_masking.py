import pytest

from agent_bridge.search.masking import mask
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
        "commit 5f6e183a1e624741bebd3b9c3b004fda5f6e183a",
    ],
)
def test_ordinary_text_is_left_alone(text):
    assert mask(text) == text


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
