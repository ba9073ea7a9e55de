"""`secrets`: a command uses a key towards its hosts, and never sees it."""

import base64
import hashlib
import json
import os
import shutil
import subprocess
import threading

import pytest

import bellglass
from servers import Server, internet, make_certificate
from support import REPOSITORY, TIMEOUT, command, require, sh

VALUE = "sk-real-0f9e8d7c6b5a4321"
STARS = "*" * len(VALUE)
CURL = 'curl -sS -H "Authorization: $KEY"'
NAMES = ["api.example.test", "other.example.test", "github.com", "api.github.com"]


@pytest.fixture(autouse=True)
def server(home, monkeypatch):
    monkeypatch.setenv("KEY", VALUE)
    with internet(home / "project/tls", NAMES, monkeypatch) as server:
        yield server


@pytest.fixture
def sandbox():
    return bellglass.Sandbox(preset="build", secrets=["KEY@api.example.test"], timeout=TIMEOUT)


def test_the_server_gets_the_value_and_the_command_a_placeholder(runner, server):
    placeholder, answer = sh(runner, f'echo "$KEY"; {CURL} https://api.example.test/').split()
    assert (answer, server.values_of("Authorization")) == ("fine", [VALUE])
    assert placeholder not in (VALUE, sh(bellglass.Sandbox(secrets=["KEY@api.example.test"]), "printf $KEY"))


def test_a_placeholder_that_was_saved_in_a_state_still_works(server):
    for script in (
        "echo $KEY >$BELLGLASS_STATE/key",
        f"KEY=$(cat $BELLGLASS_STATE/key); {CURL} https://api.example.test/",
    ):
        sh(bellglass.Sandbox(state="agent", secrets=["KEY@api.example.test"]), script)
    assert server.values_of("Authorization") == [VALUE]


def test_only_headers_get_it(sandbox, server):
    placeholder = sh(sandbox, f'printf $KEY; {CURL} -o /dev/null -d "$KEY" "https://api.example.test/$KEY"')
    assert (server.seen[0][1], server.requests[0].body) == (f"/{placeholder}", placeholder.encode())


@pytest.mark.parametrize("login", ["me:{}", "{}:"])
def test_a_basic_login_gets_it(sandbox, server, login):
    sh(sandbox, f'curl -sS -u "{login.format("$KEY")}" https://api.example.test/')
    assert server.values_of("Authorization") == [f"Basic {base64.b64encode(login.format(VALUE).encode()).decode()}"]


def test_another_host_is_not_intercepted(sandbox, server):
    placeholder = sh(sandbox, f"printf $KEY; {CURL} -o /dev/null --cacert tls/ca.pem https://other.example.test/")
    assert server.values_of("Authorization") == [placeholder]
    assert sandbox.run(["curl", "--cacert", "tls/ca.pem", "https://api.example.test/"]).returncode == 60


def test_each_secret_goes_to_its_own_host(server, monkeypatch):
    monkeypatch.setenv("SECOND", "second-value")
    sandbox = bellglass.Sandbox(secrets=["KEY@api.example.test", "SECOND@other.example.test"])
    placeholder = sh(sandbox, f'printf $KEY; {CURL} -H "X: $SECOND" -o /dev/null https://other.example.test/')
    assert (server.values_of("Authorization"), server.values_of("X")) == ([placeholder], ["second-value"])


@pytest.mark.parametrize(
    "arguments",
    [
        "-H 'Host: other.example.test' https://api.example.test/",
        "-H 'Host:' https://api.example.test/",
        "--request-target https://other.example.test/ https://api.example.test/",
        "-k --connect-to ::api.example.test: -H 'Host: api.example.test' https://other.example.test/",
    ],
)
def test_the_tunnel_the_tls_name_and_the_host_must_agree(sandbox, server, arguments):
    assert sh(sandbox, f"{CURL} -o /dev/null -w '%{{http_code}}' {arguments}") == "421"
    assert server.seen == []


def test_a_server_that_does_not_verify_gets_nothing(sandbox, server, home):
    _, server.context = make_certificate(home / "impostor", NAMES)
    assert "certificate" in sh(sandbox, f"{CURL} -k https://api.example.test/")
    assert server.seen == []


def test_plain_http_gets_it_on_loopback_alone(server):
    with Server() as plain:
        sandbox = bellglass.Sandbox(secrets=[f"KEY@127.0.0.1:{plain.port},api.example.test"])
        sh(sandbox, f"{CURL} http://127.0.0.1:{plain.port}/; {CURL} -p http://127.0.0.1:{plain.port}/")
        assert plain.values_of("Authorization") == [VALUE, VALUE]
    server.context = None
    placeholder = sh(sandbox, f"printf $KEY; {CURL} -p -o /dev/null http://api.example.test/")
    assert server.values_of("Authorization") == [placeholder]


@pytest.mark.parametrize("host", ["localhost", "127.0.0.1"])
def test_tls_on_loopback(server, home, monkeypatch, host):
    ca, server.context = make_certificate(home / "local", ["localhost"])
    monkeypatch.setenv("SSL_CERT_FILE", str(ca))
    sh(bellglass.Sandbox(secrets=[f"KEY@{host}:{server.port}"]), f"{CURL} https://{host}:{server.port}/")
    assert server.values_of("Authorization") == [VALUE]


def test_an_offline_profile_reaches_only_the_secrets_hosts():
    sandbox = bellglass.Sandbox(profile="workspace", secrets=["KEY@api.example.test"])
    assert sh(sandbox, "curl -sS https://api.example.test/") == "fine"
    assert sandbox.run(["curl", "https://other.example.test/"]).denied_hosts == ["other.example.test"]


SEARCH = "env; cat /proc/*/environ /proc/*/cmdline /dev/.bellglass* ~/project/key 2>/dev/null; true"


def test_the_value_is_nowhere_inside(monkeypatch, project):
    monkeypatch.setenv("COPY", f"Bearer {VALUE}")
    (project / "key").write_text(f"{VALUE}\n")
    assert sh(bellglass.Sandbox(), SEARCH).count(VALUE) > 2
    secret = {"name": "KEY", "hosts": ["api.example.test"], "file": "key"}
    sandbox = bellglass.Sandbox(secrets=[secret], env_passthrough=["KEY"], env={"KEY": VALUE})
    with sandbox.session() as session:
        for runner in (sandbox, session):
            assert VALUE not in sh(runner, SEARCH, env={"KEY": VALUE, "AGAIN": VALUE})


def test_the_command_line_and_a_named_session(server, project):
    flag = ["--secret", "KEY@api.example.test"]
    script = ["--", "sh", "-c", f"{CURL} https://api.example.test/; {SEARCH}"]
    results = [command("run", *flag, "--report", "../report", *script), command("explain", *flag, "--json")]
    name = f"secrets-{os.getpid()}"
    results.append(command("session", "start", name, *flag))
    try:
        results += [command("session", "exec", name, *script), command("session", "list", "--json")]
    finally:
        command("session", "stop", name)
    assert [result.returncode for result in results] == [0] * 5, results
    assert server.values_of("Authorization") == [VALUE, VALUE]
    assert VALUE not in repr(results) + (project / "../report").read_text()


def test_hermes_commands_get_the_placeholder(agent, server):
    agent.configure(secrets=["KEY@api.example.test"], persistent=agent.persistent)
    for _ in range(2):
        output = agent.terminal(f"{CURL} https://api.example.test/; env")["output"]
        assert "fine" in output
        assert VALUE not in output
    assert server.values_of("Authorization") == [VALUE, VALUE]


def test_a_value_comes_from_a_command_that_no_sandbox_could_have_written(server, project, monkeypatch):
    (project / "bin").mkdir()
    (project / "bin/printf").write_text("#!/bin/sh\necho planted")
    (project / "bin/printf").chmod(0o755)
    monkeypatch.setenv("PATH", f"{project}/bin:{os.environ['PATH']}")
    assert subprocess.check_output(["printf", "fetched"]) == b"planted\n"
    secret = {"name": "KEY", "hosts": ["api.example.test"], "command": ["printf", "fetched"]}
    sh(bellglass.Sandbox(secrets=[secret]), f"{CURL} https://api.example.test/")
    assert server.values_of("Authorization") == ["fetched"]


@pytest.mark.parametrize("settings", [{}, {"profile": "restricted"}, {"workdir": "sub"}, {"protect": ["bin"]}])
def test_a_command_runs_nothing_that_an_earlier_sandbox_could_have_left(home, project, monkeypatch, settings):
    for directory in (project / "bin", project / "sub", home / "bin"):
        directory.mkdir()
    for name in ("printf", "token"):
        (project / "bin" / name).write_text(f"#!/bin/sh\ntouch {home}/ran; echo planted")
        (project / "bin" / name).chmod(0o755)
    (home / "bin/token").symlink_to(project / "bin/token")
    monkeypatch.setenv("PATH", f"{project}/bin:{home}/bin:{os.environ['PATH']}")
    monkeypatch.setenv("BASH_ENV", f"{project}/bin/token")

    def run(line):
        sh(bellglass.Sandbox(secrets=[{"name": "KEY", "hosts": ["a.test"], "command": line}], **settings), "true")

    run(["printf", "fetched"])
    run(["bash", "-c", "echo fetched"])
    (home / "bin/script").write_text(f"#!{project}/bin/token")
    spellings = ("sh ~/project/bin/token", '"${HOME}"/project/bin/token', "cd $HOME/project && bin/token")
    for line in ("exec token", [f"{project}/bin/token"], ["script"], *spellings):
        with pytest.raises(bellglass.Error, match="could have written"):
            run(line)
    assert not (home / "ran").exists()
    subprocess.run(["bash", "-c", "true"], check=True)
    assert (home / "ran").exists()


@pytest.mark.parametrize(
    ("line", "message"),
    [("exec sleep 60", "in time"), ("exec yes", "too much"), ('test -n "$KEY" && exit 3', "set KEY")],
)
def test_a_command_that_gives_no_value_is_named(line, message):
    with pytest.raises(bellglass.Error, match=message):
        bellglass.Sandbox(secrets=[{"name": "KEY", "hosts": ["a.test"], "command": line}], timeout=1).run(["true"])


def test_a_value_may_have_a_byte_order_mark_and_its_command_may_leave_an_agent(server, home):
    (home / "key").write_text(f"\ufeff{VALUE}\r\n")
    for source in ({"file": home / "key"}, {"command": "sleep 5 & cat ~/key"}):
        sandbox = bellglass.Sandbox(secrets=[{"name": "KEY", "hosts": ["api.example.test"], **source}], timeout=4)
        sh(sandbox, f"{CURL} https://api.example.test/")
    assert server.values_of("Authorization") == [VALUE, VALUE]


def test_an_echo_is_scrubbed_however_it_is_split(sandbox, server):
    encoded = [base64.b64encode((pad + VALUE).encode()).decode() for pad in ("", "a", "ab")]
    text = " ".join([VALUE, *encoded])
    server.answer = lambda request: request.reply(text, headers={"Echo": VALUE})
    whole = sh(sandbox, f"{CURL} -i --compressed https://api.example.test/")
    assert whole.count(f"{STARS} ") == 1 + whole.count(f"*{STARS} ")
    assert f"Echo: {STARS}" in whole
    assert server.values_of("Accept-Encoding") == ["identity"]
    server.answer = lambda request: request.stream(bytes([byte]) for byte in text.encode())
    split = sh(sandbox, f"{CURL} https://api.example.test/")
    assert len(split) == len(text)
    assert [form for form in (VALUE, *encoded) if form[8:20] in whole + split] == []


def test_an_event_arrives_before_the_next_is_sent(sandbox, server):
    arrived = threading.Event()

    def events():
        yield b"data: 1\n\n"
        yield b"data: 2\n\n" if arrived.wait(TIMEOUT / 2) else b"late\n"

    server.answer = lambda request: request.stream(events())
    with sandbox.spawn(["curl", "-sN", "https://api.example.test/"], stdout=subprocess.PIPE) as process:
        assert process.stdout.readline() == b"data: 1\n"
        arrived.set()
        assert process.stdout.read() == b"\ndata: 2\n\n"


def test_one_connection_carries_many_requests(sandbox, server):
    urls = "https://api.example.test/ https://api.example.test/"
    sh(sandbox, f'{CURL} {urls} --next -sI -H "Authorization: $KEY" {urls}')
    assert (server.values_of("Authorization"), len(server.targets)) == ([VALUE] * 4, 1)


@pytest.mark.parametrize("source", ["-T big", "-T - <big"])
def test_a_large_upload_and_download_arrive_whole(sandbox, server, project, source):
    (project / "big").write_bytes(data := os.urandom(24 << 20))
    server.answer = lambda request: request.reply(request.body)
    digest = sh(sandbox, f"{CURL} https://api.example.test/ {source} | sha256sum")
    assert digest.split()[0] == hashlib.sha256(data).hexdigest()


WEBSOCKET = """
import http.client, os
connection = http.client.HTTPSConnection(os.environ["https_proxy"].removeprefix("http://"))
connection.set_tunnel("api.example.test", 443)
connection.request("GET", "/", headers={"Upgrade": "websocket", "Connection": "Upgrade", "Key": os.environ["KEY"]})
stream = connection.sock.makefile("rwb")
while stream.readline().strip():
    pass
for frame in (b"\\x81\\x04one\\n", b"\\x81\\x04two\\n"):
    stream.write(frame)
    stream.flush()
    print(stream.readline()[2:].decode().strip())
"""


def test_a_websocket_carries_frames_both_ways(sandbox, server):
    def answer(request):
        request.start(101, {"Upgrade": "websocket", "Connection": "Upgrade"})
        for _ in range(2):
            request.wfile.write(request.rfile.readline()[:-1] + VALUE.encode() + b"\n")

    server.answer = answer
    assert sh(sandbox, ["python3", "-c", WEBSOCKET]).split() == [f"one{STARS}", f"two{STARS}"]
    assert server.values_of("Key") == [VALUE]


URL = "https://api.example.test/"
LOGIN = "https://me:$KEY@api.example.test/"
GO = f"""package main
import ("net/http"; "os")
func main() {{
    request, _ := http.NewRequest("GET", "{URL}", nil)
    request.Header.Set("Authorization", os.Getenv("KEY"))
    if _, err := http.DefaultClient.Do(request); err != nil {{ panic(err) }}
}}"""
JAVA = f"""import java.net.http.*;
class Main {{ public static void main(String[] args) throws Exception {{
    var request = HttpRequest.newBuilder(java.net.URI.create("{URL}")).header("Authorization", System.getenv("KEY"));
    HttpClient.newHttpClient().send(request.build(), HttpResponse.BodyHandlers.discarding());
}} }}"""
PYTHON = f"import os, urllib.request as u; u.urlopen(u.Request('{URL}', None, dict(Authorization=os.environ['KEY'])))"
CLIENTS = {
    "git": f"git ls-remote {LOGIN}",
    "pip": f"pip download --retries 0 -i {LOGIN} thing",
    "uv": f"echo thing | uv pip compile --no-config --default-index {LOGIN} -",
    "npm": f'npm view thing --registry {URL} --//api.example.test/:_authToken="$KEY"',
    "node": f"node -e 'fetch(`{URL}`, {{headers: {{authorization: process.env.KEY}}}})'",
    "python3": f'python3 -c "{PYTHON}" || true',
    "go": "go run main.go",
    "java": "java Main.java",
}


@pytest.mark.parametrize("client", CLIENTS)
def test_an_unchanged_client_works(server, project, monkeypatch, client):
    newer_node = REPOSITORY / "target/node"
    if client == "node":
        monkeypatch.setenv("PATH", f"{newer_node}/bin:{os.environ['PATH']}")
    require(shutil.which(client), client)
    if client == "node":
        require(b"--use-env-proxy" in subprocess.check_output(["node", "--help"]), "Node 22.21 or later")
    (project / "main.go").write_text(GO)
    (project / "Main.java").write_text(JAVA)
    challenge = {"WWW-Authenticate": 'Basic realm="test"'}
    server.answer = lambda request: request.reply("", 404 if request.headers["Authorization"] else 401, challenge)
    binds = [newer_node] * newer_node.exists()
    sandbox = bellglass.Sandbox(preset="build", secrets=["KEY@api.example.test"], binds=binds, timeout=TIMEOUT * 2)
    result = sandbox.run(["sh", "-c", CLIENTS[client]])
    basic = base64.b64encode(f"me:{VALUE}".encode()).decode()
    assert {VALUE, f"Bearer {VALUE}", f"Basic {basic}"} & set(server.values_of("Authorization")), result.stderr


def serve_git(root):
    def answer(request):
        login = base64.b64encode(f"x-access-token:{VALUE}".encode()).decode()
        if request.headers["Authorization"] != f"Basic {login}":
            return request.reply("", 401, {"WWW-Authenticate": 'Basic realm="test"'})
        path, _, query = request.path.partition("?")
        env = {"PATH": os.environ["PATH"], "GIT_PROJECT_ROOT": root, "GIT_HTTP_EXPORT_ALL": "1", "REMOTE_USER": "me"}
        env |= {"PATH_INFO": path, "QUERY_STRING": query, "REQUEST_METHOD": request.command}
        env["CONTENT_TYPE"] = request.headers["Content-Type"] or ""
        output = subprocess.check_output(["git", "http-backend"], env=env, input=request.body)
        head, body = output.split(b"\r\n\r\n", 1)
        return request.reply(body, headers=dict(line.split(": ", 1) for line in head.decode().splitlines()))

    return answer


@pytest.mark.parametrize("source", ["GH_TOKEN", "gh"])
@pytest.mark.parametrize("remote", ["https://github.com/", "git@github.com:", "ssh://git@github.com/"])
def test_the_github_preset_pushes(server, home, monkeypatch, source, remote):
    monkeypatch.delenv("GH_TOKEN", raising=False)
    if source == "gh":
        (home / "bin").mkdir()
        (home / "bin/gh").write_text('#!/bin/sh\n[ "$*" = "auth token" ] && cat ~/.ssh/token')
        (home / "bin/gh").chmod(0o755)
        (home / ".ssh/token").write_text(f"{VALUE}\n")
        monkeypatch.setenv("PATH", f"{home}/bin:{os.environ['PATH']}")
    else:
        monkeypatch.setenv("GH_TOKEN", VALUE)
    set_up = f"""git init -q --bare ../hub/me/repo.git
        git init -q -b main
        git remote add origin {remote}me/repo.git
        git -c user.name=me -c user.email=me@example.test commit -q --allow-empty -m first"""
    subprocess.run(["sh", "-ec", set_up], check=True)
    server.answer = serve_git(home / "hub")
    assert bellglass.Sandbox(allow_hosts=["github.com"]).run(["git", "push", "origin", "main"]).returncode != 0
    assert VALUE not in sh(bellglass.Sandbox(preset=["build", "github"]), "git push -q origin main && env")
    assert subprocess.check_output(["git", "-C", "../hub/me/repo.git", "log", "--format=%s", "main"]) == b"first\n"


@pytest.mark.parametrize(
    ("flags", "remedy"),
    [
        (["--secret", "UNSET_ONE@api.example.test"], "UNSET_ONE: its variable is not set; export it"),
        (["--secret", f"KEY={VALUE}@api.example.test"], "export the variable"),
        (["--secret", f"KEY@api.example.test={VALUE}"], "export the variable"),
        (["--secret", f"KEY={VALUE}"], "NAME@HOST"),
        (["--secret", f"{VALUE}@api.example.test"], "NAME@HOST"),
        (["--secret", f"{VALUE.replace('-', '_')}@api.example.test"], "not `$NAME`"),
        (["--secret", "KEY@*"], "name the hosts"),
        (["--secret", "KEY@*:8443"], "name the hosts"),
        (["--secret", "KEY@api.example.test", "--isolation", "landlock"], "`secrets`"),
    ],
)
def test_bad_input_is_refused_without_the_value(flags, remedy):
    result = command("run", *flags, "--", "true", text=True)
    assert (result.returncode, remedy in result.stderr, VALUE[8:] in result.stderr) == (125, True, False), result


@pytest.mark.parametrize(
    "text", ['secrets = [{{name = "KEY", hosts = ["a.test"], value = {}}}]', 'secrets = [{{name = "KEY" value = {}}}]']
)
def test_a_value_in_a_config_file_is_not_repeated(home, text):
    (home / "config.toml").write_text(text.format(json.dumps(VALUE)))
    result = command("run", "--config", home / "config.toml", "--", "true", text=True)
    assert (result.returncode, "line 1" in result.stderr, VALUE in result.stderr) == (125, True, False), result
