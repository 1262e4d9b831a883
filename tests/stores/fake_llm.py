"""An LLM without a server, for tests of the stores that call one."""

import json
import re

from memconform.in_memory.extractor import LlmFailed


class FakeLlm:
    """Stands in for `post`, and repeats the values that it is sent. `script` has what to do before each next reply."""

    def __init__(self, store):
        self.texts, self.script = [], []
        store.post = self

    def __call__(self, route, **request):
        sent = request["input"] if route == "embeddings" else request["messages"][0]["content"]
        texts = [sent] if isinstance(sent, str) else sent
        self.texts += texts
        if self.script:
            self.script.pop(0)()
        if route == "embeddings":
            return {"data": [{"embedding": [1.0]} for _ in texts]}
        values = re.findall(r"\bv\d+\b", sent)
        content = text = " ".join(values)
        if "response_format" in request:
            content = json.dumps({"facts": values, "summary": text, "merged": text})
        return {"choices": [{"message": {"content": content}}]}

    def saw(self, *values):
        return any(all(value in text for value in values) for text in self.texts)


def succeed():
    pass


def fail():
    raise LlmFailed("status 500")
