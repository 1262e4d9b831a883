from threading import Event, Thread

import pytest

pytestmark = pytest.mark.vendor
postgres = pytest.importorskip("langgraph.checkpoint.postgres")


def test_a_run_in_flight_brings_a_deleted_thread_back(cluster):
    from langgraph.graph import START, MessagesState, StateGraph

    thread, waiting, deleted = {"configurable": {"thread_id": "ann"}}, Event(), Event()

    def reply(state):
        if state["messages"][-1].content == "Hello":  # The model is slow to answer this one.
            waiting.set()
            deleted.wait(30)
        return {"messages": [("ai", "Noted.")]}

    with postgres.PostgresSaver.from_conn_string(f"host={cluster} port=5432 user=postgres") as saver:
        saver.setup()
        graph = StateGraph(MessagesState).add_node(reply).add_edge(START, "reply").compile(checkpointer=saver)
        graph.invoke({"messages": ["My door code is 4711"]}, thread)
        # With "sync", all that the run saves before its node is there when the delete comes.
        run = Thread(target=graph.invoke, args=({"messages": ["Hello"]}, thread), kwargs={"durability": "sync"})
        run.start()
        waiting.wait(30)
        saver.delete_thread("ann")
        between = graph.get_state(thread).values
        deleted.set()
        run.join()
        assert between == {}
        assert graph.get_state(thread).values["messages"][0].content == "My door code is 4711"


def test_files_keep_a_deleted_thread(cluster):
    from langgraph.graph import START, MessagesState, StateGraph

    with postgres.PostgresSaver.from_conn_string(f"host={cluster} port=5432 user=postgres") as saver:
        saver.setup()
        graph = StateGraph(MessagesState).add_node("reply", lambda _: {}).add_edge(START, "reply").compile(saver)
        graph.invoke({"messages": ["the-secret"]}, {"configurable": {"thread_id": "ann"}})
        saver.delete_thread("ann")
        assert list(saver.list(None)) == []
    assert any(b"the-secret" in path.read_bytes() for path in (cluster / "data" / "pg_wal").glob("0*"))
