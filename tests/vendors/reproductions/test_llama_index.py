import pytest

pytestmark = pytest.mark.vendor
core = pytest.importorskip("llama_index.core")
llms = pytest.importorskip("llama_index.core.llms")
memory = pytest.importorskip("llama_index.core.memory")
stores = pytest.importorskip("llama_index.core.vector_stores")


class Vectors(stores.SimpleVectorStore):
    """The simple store, keeping the text that the block needs."""

    stores_text: bool = True
    kept: dict = {}

    def add(self, nodes, **options):
        self.kept.update((node.node_id, node) for node in nodes)
        return super().add(nodes, **options)

    def query(self, query, **options):
        found = super().query(query, **options)
        found.nodes = [self.kept[each] for each in found.ids]
        return found


class Extractor(llms.MockLLM):
    async def achat(self, messages, **_):
        return llms.ChatResponse(message=llms.ChatMessage(content=f"<fact>{messages[0].content}</fact>"))


def vector_block():
    return memory.VectorMemoryBlock(vector_store=Vectors(), embed_model=core.MockEmbedding(embed_dim=2))


def session(name, block, *said):
    """The limit is so low that each message flushes the one before it into the block."""
    opened = memory.Memory.from_defaults(session_id=name, token_limit=10, memory_blocks=[block])
    for text in said:
        opened.put(llms.ChatMessage(role="user", content=text))
    return opened


def context(opened):
    return " ".join(message.content for message in opened.get(input="door code"))


def test_a_shared_vector_block_gives_every_session_the_first_ones_text():
    block = vector_block()
    ann, bob = session("ann", block, "My door code is 4711", "I like green tea"), session("bob", block)
    assert "4711" in context(ann)
    assert "4711" in context(bob)


@pytest.mark.parametrize("facts", [False, True])
def test_blocks_keep_their_text_after_a_reset(facts):
    block = memory.FactExtractionMemoryBlock(llm=Extractor()) if facts else vector_block()
    ann = session("ann", block, "My door code is 4711", "I like green tea")
    ann.reset()
    assert ann.get_all() == []
    assert "4711" in context(ann)
