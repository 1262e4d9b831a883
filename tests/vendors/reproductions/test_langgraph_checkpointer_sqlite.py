from threading import Event, Thread

import pytest

pytestmark = pytest.mark.vendor
sqlite = pytest.importorskip("langgraph.checkpoint.sqlite")


def test_a_run_in_flight_brings_a_deleted_thread_back(tmp_path):
    from langgraph.graph import START, MessagesState, StateGraph

    thread, waiting, deleted = {"configurable": {"thread_id": "ann"}}, Event(), Event()

    def reply(state):
        if state["messages"][-1].content == "Hello":  # The model is slow to answer this one.
            waiting.set()
            deleted.wait(30)
        return {"messages": [("ai", "Noted.")]}

    with sqlite.SqliteSaver.from_conn_string(str(tmp_path / "checkpoints.db")) as saver:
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


def test_messages_that_were_shown_after_a_kill_go_with_the_next_run(tmp_path):
    from langgraph.graph import START, MessagesState, StateGraph

    class Stopping(sqlite.SqliteSaver):
        def put(self, config, checkpoint, metadata, new_versions):
            if metadata["source"] == "loop":  # As if the process were killed just before it saves this checkpoint.
                raise ConnectionError
            return super().put(config, checkpoint, metadata, new_versions)

    thread, path = {"configurable": {"thread_id": "ann"}}, str(tmp_path / "checkpoints.db")
    builder = StateGraph(MessagesState).add_node("reply", lambda _: {}).add_edge(START, "reply")
    with Stopping.from_conn_string(path) as saver, pytest.raises(ConnectionError):
        builder.compile(saver).invoke({"messages": ["first"]}, thread, durability="sync")
    with sqlite.SqliteSaver.from_conn_string(path) as saver:
        graph = builder.compile(saver)
        assert [each.content for each in graph.get_state(thread).values["messages"]] == ["first"]
        graph.invoke({"messages": ["second"]}, thread)
        assert [each.content for each in graph.get_state(thread).values["messages"]] == ["second"]
