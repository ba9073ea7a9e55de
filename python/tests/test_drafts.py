"""Drafts and undo, from Python and from Hermes."""

import pytest

import bellglass


def test_a_draft_is_reviewed_applied_and_undone(project):
    (project / "old").write_text("old")
    result = bellglass.Sandbox(draft="work").run(["sh", "-c", "rm old; echo new > new"])
    assert result.changes == {"added": 1, "modified": 0, "deleted": 1} and (project / "old").exists()
    draft = bellglass.Draft("work")
    assert draft.changes() == [
        {"path": "new", "kind": "added", "held_back": None},
        {"path": "old", "kind": "deleted", "held_back": None},
    ]
    assert draft.apply() == {} and [path.name for path in project.iterdir()] == ["new"]
    assert bellglass.undo(project) == result.changes and (project / "old").read_text() == "old"
    with pytest.raises(bellglass.SettingsError, match="no draft"):
        draft.discard()


def test_a_session_that_conflicts_says_where_its_changes_are(project):
    with pytest.raises(bellglass.Conflict, match="undoable-"), bellglass.Sandbox(undoable=True).session() as session:
        session.run(["sh", "-c", "echo inside > file"], check=True)
        (project / "file").write_text("outside")
    assert (project / "file").read_text() == "outside"


@pytest.mark.parametrize("persistent", [False, True])
def test_the_user_of_hermes_can_undo(hermes, project, persistent):
    (project / "thesis").write_text("years")
    hermes.configure(undoable=True, persistent=persistent)
    assert hermes.output("mv thesis gone; ls") == "gone"
    assert hermes.provider.undo() == "Took back 1 added, 0 modified, 1 deleted."
    assert (project / "thesis").read_text() == "years" and "nothing to undo" in hermes.provider.undo()
