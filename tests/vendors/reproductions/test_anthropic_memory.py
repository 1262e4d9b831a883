import pytest

pytestmark = pytest.mark.vendor
tools = pytest.importorskip("anthropic.tools.memory")


@pytest.fixture
def run(tmp_path):
    tool = tools.BetaLocalFilesystemMemoryTool(str(tmp_path))
    return lambda command, path, **fields: tool.call({"command": command, "path": f"/memories/{path}", **fields})


@pytest.mark.parametrize("alias", ["bob/../ann", "ann/", "ann/.", "./ann"])
def test_names_with_path_syntax_reach_other_folders(run, alias):
    from anthropic.lib.tools import ToolError

    run("create", "ann/note.md", file_text="secret")
    assert "secret" in run("view", f"{alias}/note.md")
    with pytest.raises(ToolError, match="already exists"):
        run("create", f"{alias}/note.md", file_text="other")
    run("str_replace", f"{alias}/note.md", old_str="secret", new_str="changed")
    assert "changed" in run("view", "ann/note.md")
    run("delete", f"{alias}/note.md")
    assert "note.md" not in run("view", "ann")

    run("create", "ann/b/note.md", file_text="of the user ann/b")
    assert "ann/b/note.md" in run("view", "ann")
    run("delete", "ann")
    with pytest.raises(ToolError, match="does not exist"):
        run("view", "ann/b/note.md")


@pytest.mark.parametrize("path", [".note.md", "a/b/note.md"])
def test_view_omits_dotfiles_and_deep_files(run, path):
    run("create", f"ann/{path}", file_text="kept")
    assert "note.md" not in run("view", "ann")
