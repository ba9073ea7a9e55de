"""Presets as files, and what the agents' presets are made of: `state`, persistent caches and wider host lists."""

import json
import os
import subprocess

import pytest

import bellglass
from servers import Server, internet
from support import command, sh


@pytest.fixture
def presets(home):
    directory = home / ".config/bellglass/presets"
    directory.mkdir(parents=True)
    return directory


def explained(*flags):
    result = command("explain", "--json", *flags)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def test_presets_stack_in_order_under_the_users_settings(presets):
    (presets / "base.toml").write_text('extends = "build"\ntimeout = 5\ntmp_mb = 7\n[env]\nA = "base"\nB = "base"')
    (presets / "top.toml").write_text('timeout = 6\nextends = ["base"]\n[env]\nB = "top"')
    (presets / "later.toml").write_text("tmp_mb = 8")
    limits = explained("--preset", "top", "--preset", "later")["limits"]
    assert (limits["timeout"], limits["tmp_mb"], limits["max_procs"]) == (6, 8, 2048)
    limits = explained("--timeout", "0", "--preset", "later", "--preset", "top")["limits"]
    assert (limits["timeout"], limits["tmp_mb"]) == (0, 7)
    assert sh(bellglass.Sandbox(preset="top", env={"C": "own"}), "echo $A $B $C") == "base top own\n"


def test_flags_replace_the_files_presets_and_classic_undoes_build(presets):
    classic = explained()
    assert explained("--preset", "build", "--preset", "classic")["limits"] == classic["limits"]
    (presets / "../config.toml").write_text('preset = ["claude"]')
    assert explained()["network"] != classic["network"]
    assert [explained("--preset", "classic")[key] for key in ("network", "limits")] == ["the host's", classic["limits"]]


@pytest.mark.parametrize(
    ("text", "has_any"),
    [
        ('extends = "claude"', True),
        ('extends = "claude"\nallow_hosts = ["@npm"]', False),
        ('extends = "claude"\nprofile = "workspace"', False),
        ('allow_hosts = ["*"]\nprofile = "workspace"', True),
    ],
)
def test_a_later_list_or_an_offline_profile_replaces_any_host(presets, text, has_any):
    (presets / "mine.toml").write_text(text)
    assert ("*" in explained("--preset", "mine")["network"].replace(",", "").split()) == has_any


def test_mcp_follows_no_link_that_a_command_could_have_left(home, project, monkeypatch):
    for path in ("docs/bin/node", "docs/lib/node_modules/note"):
        (home / path).parent.mkdir(parents=True)
        (home / path).write_text("")
    (project / "bin").symlink_to(home / "docs/bin")
    (home / "link").symlink_to(project)
    for directory, shown in (("docs/bin", "note\n"), ("link/bin", "")):
        monkeypatch.setenv("PATH", f"{home / directory}:/usr/bin:/bin")
        assert sh(bellglass.Sandbox(preset="mcp"), "ls ~/docs/lib/node_modules 2>/dev/null; true") == shown


def test_a_command_cannot_close_its_state_for_the_next():
    for _ in range(2):
        sh(bellglass.Sandbox(preset="codex"), 'set -e; rm "$BELLGLASS_STATE/config.toml"; chmod 0 "$BELLGLASS_STATE"')


def test_explain_names_the_file_of_each_rule(presets, project):
    (project / "notes").write_text("")
    (presets / "mine.toml").write_text(f'extends = "build"\nprotect = ["{project}/notes"]')
    overview = command("explain", "--preset", "mine", text=True).stdout
    assert f'`protect` from "{presets}/mine.toml"' in overview
    assert "`max_procs` from preset build" in overview
    assert "mine.toml" in command("explain", "--preset", "mine", "notes", text=True).stdout


def test_each_listed_preset_can_be_shown_copied_and_used(presets, monkeypatch):
    monkeypatch.setenv("GH_TOKEN", "fake-token")
    names = [line.split()[0] for line in command("preset", "list", text=True).stdout.splitlines()]
    assert names == ["classic", "build", "claude", "codex", "gemini", "mcp", "github"]
    for name in names:
        (presets / f"my-{name}.toml").write_bytes(command("preset", "show", name).stdout)
        assert explained("--preset", f"my-{name}")["network"] == explained("--preset", name)["network"]
        assert command("run", "--preset", name, "--", "true").returncode == 0
    assert b"my-mcp" in command("preset", "list").stdout


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--preset", "claud"], "claude"),
        (["--preset", "../config"], "cannot name a preset"),
        (["--preset", "here"], "is not one of"),
        (["--preset", "a"], "a -> b -> a"),
        (["--preset", "typo"], 'typo.toml", line 2'),
        (["--allow-host", "@nope"], "@pypi"),
        (["--state", "../drafts"], "cannot name a state"),
    ],
)
def test_bad_input(presets, project, flags, message):
    (project / "here.toml").write_text("")
    (presets / "a.toml").write_text('extends = "b"')
    (presets / "b.toml").write_text('extends = "a"')
    (presets / "typo.toml").write_text("\ntimeuot = 1")
    result = command("run", *flags, "--", "true", text=True)
    assert (result.returncode, message in result.stderr) == (125, True), result.stderr


@pytest.mark.parametrize("link", ["presets", "presets/mine.toml"])
def test_no_command_writes_a_preset_that_is_linked_from_its_project(presets, project, link):
    (project / "presets").mkdir()
    (project / "presets/mine.toml").write_text("")
    if link == "presets":
        presets.rmdir()
    (presets.parent / link).symlink_to(project / link)
    script = "echo x >>presets/mine.toml; mv presets old && mkdir presets && echo x >presets/mine.toml"
    bellglass.Sandbox().run(["sh", "-c", script])
    assert (presets / "mine.toml").read_text() == ""
    subprocess.run(["sh", "-c", script], check=True)
    assert (presets / "mine.toml").read_text() == "x\n"


@pytest.mark.parametrize("isolation", ["namespaces", "landlock"])
def test_state_lasts_and_no_other_sandbox_sees_it(isolation):
    own = bellglass.Sandbox(state="one", isolation=isolation)
    login = sh(own, 'echo in >"$BELLGLASS_STATE/login"; printf "$BELLGLASS_STATE/login"')
    assert sh(bellglass.Sandbox(state="one", profile="restricted"), ["cat", login]) == "in\n"
    for settings in ({}, {"state": "two"}, {"home_default_deny": False}):
        assert bellglass.Sandbox(isolation=isolation, **settings).run(["cat", login]).stdout == b""


def test_a_named_session_has_its_state():
    name = f"state-{os.getpid()}"
    assert command("session", "start", name, "--preset", "claude").returncode == 0
    command("session", "exec", name, "--", "sh", "-c", "echo in >$CLAUDE_CONFIG_DIR/login")
    command("session", "stop", name)
    assert sh(bellglass.Sandbox(state="claude"), "cat $BELLGLASS_STATE/login") == "in\n"


def test_an_agent_has_its_own_login_and_not_the_hosts(home):
    (home / ".claude").mkdir()
    (home / ".claude/.credentials.json").write_text("host")
    assert sh(bellglass.Sandbox(preset="claude"), "cat ~/.claude/.cred* $CLAUDE_CONFIG_DIR/.cred* || true") == ""


def test_files_that_other_tools_run_are_protected(project):
    script = "echo new >.envrc; mkdir -p .claude; echo new >.claude/settings.local.json; echo new >.mcp.json; true"
    names = [".envrc", ".claude/settings.local.json", ".mcp.json"]
    (project / ".envrc").write_text("old")
    result = bellglass.Sandbox(preset="claude").run(["sh", "-c", script])
    assert [(project / name).exists() and (project / name).read_text() for name in names] == ["old", False, False]
    assert ".mcp.json" in "".join(result.warnings)
    sh(bellglass.Sandbox(preset="build"), script)
    assert [(project / name).read_text() for name in names] == ["new\n"] * 3


def test_a_draft_holds_back_files_that_other_tools_run():
    sh(bellglass.Sandbox(preset="codex", draft="d"), "touch .envrc plain")
    changes = json.loads(command("draft", "diff", "d", "--json").stdout)["changes"]
    assert {change["path"]: bool(change["held_back"]) for change in changes} == {".envrc": True, "plain": False}


def test_mcp_has_an_empty_home_and_clean_streams(home):
    (home / ".gitconfig").write_text("")
    result = command(
        "run", "--preset", "mcp", "--", "sh", "-c", "cat; test ! -e ~/.gitconfig && touch ~/.npm/x", input=b"{}"
    )
    assert (result.returncode, result.stdout, (home / ".npm").exists()) == (0, b"{}", False), result.stderr


def test_mcp_finds_its_programs_in_home_and_shows_no_more(home, monkeypatch):
    node = home / ".nvm/versions/node/v1"
    for path in (node / "bin/node", node / "lib/node_modules/npx", home / ".local/bin/uvx", home / ".local/bin/other"):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"#!/bin/sh\necho {path.name}")
        path.chmod(0o755)
    (node / "bin/npx").symlink_to("../lib/node_modules/npx")
    monkeypatch.setenv("PATH", f"{node}/bin:{home}/.local/bin:{os.environ['PATH']}")
    assert sh(bellglass.Sandbox(preset="mcp"), "node; npx; uvx; ls ~/.local/bin").split() == [
        "node",
        "npx",
        "uvx",
        "uvx",
    ]
    with pytest.raises(bellglass.Error, match="--workdir"):
        bellglass.Sandbox(preset="mcp", workdir=home)


@pytest.mark.parametrize("is_warm", [False, True])
def test_persistent_caches_last_for_one_project(home, is_warm):
    if is_warm:
        (home / ".npm/_cacache").mkdir(parents=True)
    (home / "other").mkdir()
    read = "cat ~/.npm/_cacache/got 2>/dev/null || true"
    sh(bellglass.Sandbox(caches="persistent"), "mkdir -p ~/.npm/_cacache; echo package >~/.npm/_cacache/got")
    offline = bellglass.Sandbox(caches="persistent", profile="workspace")
    assert [sh(offline, read) for _ in range(3)] == ["package\n"] * 3
    assert sh(bellglass.Sandbox(caches="private"), read) == ""
    assert sh(bellglass.Sandbox(caches="persistent", workdir=home / "other"), read) == ""
    assert not (home / ".npm/_cacache/got").exists()
    with offline.session():
        assert "another sandbox is using" in "".join(offline.run(["true"]).warnings)


@pytest.fixture
def server(project, monkeypatch):
    with internet(project / "tls", ["example.test"], monkeypatch) as server:
        yield server


def reached(server, urls, **settings):
    """The hosts that got as far as the caller's own proxy."""
    server.targets.clear()
    bellglass.Sandbox(**settings).run(["curl", "-sk", "--noproxy", "", *(f"https://{url}/" for url in urls)])
    return [target.removesuffix(":443") for target in server.targets]


def test_a_star_is_every_public_host(server, monkeypatch):
    assert reached(server, ["a.test", "a.test:8443", "printer", "nas.local"], allow_hosts=["*"]) == ["a.test"]
    assert reached(server, ["a.test", "a.test:8443"], allow_hosts=["*:8443"]) == ["a.test:8443"]
    with Server() as local:
        urls = [f"http://{host}:{local.port}/" for host in ("127.0.0.1", "localhost", "[::ffff:127.0.0.1]")]
        curl = ["curl", "-s", "--noproxy", "", *urls]
        bellglass.Sandbox(allow_hosts=[f"*:{local.port}"]).run(curl)
        assert local.seen == []
        bellglass.Sandbox(allow_hosts=[f"localhost:{local.port}"]).run(curl)
        assert local.seen != []


def test_deny_hosts_wins(server):
    urls = ["a.test", "B.test.", "x.c.test"]
    assert len(reached(server, urls, allow_hosts=["*"])) == 3
    assert reached(server, urls, deny_hosts=["b.test", "*.c.test"]) == ["a.test"]
    assert reached(server, urls, allow_hosts=["b.test"], deny_hosts=["b.test"]) == []
    assert "deny_hosts" in bellglass.Sandbox(deny_hosts=["b.test"]).run(["curl", "https://b.test/"]).hint


def test_a_group_has_its_hosts(server):
    urls = ["pypi.org", "files.pythonhosted.org", "github.com"]
    assert reached(server, urls, allow_hosts=["@pypi"]) == urls[:2]


def test_listed_hosts_or_an_offline_profile_replace_a_presets_star(server):
    urls = ["api.anthropic.com", "a.test", "b.test"]
    assert reached(server, urls, preset="claude") == urls
    assert reached(server, urls, preset="claude", allow_hosts=["a.test"]) == urls[:2]
    assert reached(server, urls, preset="claude", profile="workspace") == urls[:1]
