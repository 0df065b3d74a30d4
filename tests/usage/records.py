"""Records that say what a request used."""

from tests.history.formats import claude_record

SONNET = "claude-sonnet-4-5"  # $3 for a million tokens in, up to 200,000 a request, and $15 for a million out


def answer(key, step, input_tokens, output_tokens, model=SONNET, folder="/work", **more):
    record = claude_record("assistant", "Done.", step, folder)
    usage = {"input_tokens": input_tokens, "output_tokens": output_tokens, **more}
    record["message"] |= {"id": f"msg_{key:0>20}", "model": model, "usage": usage}
    return record
