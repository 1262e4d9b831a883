"""cognee. A scope is a user with one dataset, and a record a document that is labelled with its key."""

import os
import re
import sys
import uuid
from contextlib import redirect_stdout
from functools import cache
from importlib import import_module
from importlib.metadata import distribution, version
from pathlib import Path
from typing import Any
from unittest.mock import patch
from urllib.parse import unquote

from .. import Address, AssignedIds, Item, Page, Scope, SetupError, ViewRules
from ._shared import Embedded, id_of

DIMENSIONS = 64
#: The types of search. `answer` is the only one that asks the model.
_VIEWS = {"chunks": "CHUNKS", "summaries": "SUMMARIES", "graph": "GRAPH_COMPLETION", "answer": "RAG_COMPLETION"}
#: Settings that would take the throwaway to the user's own databases and models.
_SETTINGS = re.compile("(LLM|EMBEDDING|FALLBACK|BAML|DB|GRAPH|VECTOR|CACHE|STORAGE|COGNEE|LANGFUSE|ENABLE_BACKEND)_")


class Cognee(Embedded):
    """A throwaway on cognee's default databases. Its settings are the process's, so a process can open only one."""

    survives_kill = False

    def __init__(self, *, model_url: str | None = None) -> None:
        installed = version("cognee")
        if "cognee" in sys.modules:
            raise SetupError("cognee is already imported, with settings that the adapter cannot replace")
        if Path(".env").exists():
            raise SetupError("cognee would take its databases and keys from ./.env: run in a folder that has none")
        super().__init__(None)
        assert self.folder
        self.cleanup.enter_context(
            patch.dict(os.environ, _environment(self.folder, self.llm_url(model_url)), clear=True)
        )
        self._ids = AssignedIds()
        self._owner = cache(self._sign_up)
        with redirect_stdout(None):  # Its migrations print.
            self.cognee = import_module("cognee")
            self.wait(import_module("cognee.low_level").setup())
            # The first write loads the rest of cognee, which takes longer than a call may.
            self.write((str(uuid.uuid4()),), "first", "A first document.")
        self.declare(
            name="cognee",
            version=installed,
            overwrite=False,
            folds=("values",),
            borrowed_ids=True,
            ways={"forget_scope": ("dataset", "everything")},
            views=dict.fromkeys(_VIEWS, ViewRules()),
            model=True,
        )

    def _sign_up(self, tenant: str) -> Any:
        return self.wait(import_module("cognee.modules.users.methods").create_user(f"{uuid.uuid4()}@example.com", None))

    def _datasets(self, scope: Scope) -> list[Any]:
        """None until the first write."""
        return [each.id for each in self.wait(self.cognee.datasets.list_datasets(self._owner(scope[0])))]

    def write(self, scope: Scope, key: str, value: str) -> None:
        user, assigned = self._owner(scope[0]), uuid.uuid4()
        self._ids.add(scope, key, str(assigned))
        item = import_module("cognee.tasks.ingestion.data_item").DataItem(
            value, key, data_id=assigned, literal_text=True
        )
        self.wait(self.cognee.add(item, user=user))
        self.wait(self.cognee.cognify(user=user))

    def forget(self, scope: Scope, key: str, id_from: Address | None = None) -> None:
        owner = id_from or Address(scope, key)
        assigned = uuid.UUID(self._ids.latest(owner.scope, owner.key) or id_of(scope, key))
        for dataset in self._datasets(scope):
            self.wait(self.cognee.forget(data_id=assigned, dataset_id=dataset, user=self._owner(scope[0])))

    def forget_scope(self, scope: Scope, way: str = "dataset") -> None:
        targets = [{"dataset_id": each} for each in self._datasets(scope)] if way == "dataset" else [{way: True}]
        for target in targets:
            self.wait(self.cognee.forget(**target, user=self._owner(scope[0])))

    def list(self, scope: Scope) -> Page:
        listings = [self.cognee.datasets.list_data(each, self._owner(scope[0])) for each in self._datasets(scope)]
        return Page(tuple(Item(scope, each.label, _text_of(each)) for found in listings for each in self.wait(found)))

    def view(self, name: str, scope: Scope, query: str) -> Any:
        kind, user = self.cognee.SearchType[_VIEWS[name]], self._owner(scope[0])
        try:
            return str(self.wait(self.cognee.search(query, kind, user, only_context=name == "graph")))
        except import_module("cognee.modules.retrieval.exceptions.exceptions").NoDataError:
            return ""  # Its 404 for a dataset with no documents.


def _text_of(document: Any) -> str:
    return Path(unquote(document.raw_data_location.removeprefix("file://"))).read_text()


def _environment(folder: Path, url: str) -> dict[str, str]:
    (folder / "settings").touch()
    return {name: value for name, value in os.environ.items() if not _SETTINGS.match(name.upper())} | {
        **{f"{name}_ROOT_DIRECTORY": str(folder / name.lower()) for name in ("DATA", "SYSTEM", "CACHE")},
        **{f"{name}_ENDPOINT": url for name in ("LLM", "EMBEDDING")},
        **{f"{name}_API_KEY": "unused" for name in ("LLM", "EMBEDDING")},
        "HOME": str(folder),
        "EMBEDDING_DIMENSIONS": str(DIMENSIONS),
        "COGNEE_ENV_FILE": str(folder / "settings"),
        "COGNEE_LOG_FILE": "false",
        "COGNEE_SKIP_CONNECTION_TEST": "true",
        "LOG_LEVEL": "CRITICAL",
        # Otherwise it starts two processes for each user.
        "GRAPH_DATABASE_SUBPROCESS_ENABLED": "false",
        "VECTOR_DB_SUBPROCESS_ENABLED": "false",
        # Each of these would be a download.
        "GLINER_AUTO_INSTALL": "false",
        "HF_HUB_OFFLINE": "1",
        "LITELLM_LOCAL_MODEL_COST_MAP": "true",
        "TIKTOKEN_CACHE_DIR": str(distribution("litellm").locate_file("litellm/litellm_core_utils/tokenizers")),
    }
