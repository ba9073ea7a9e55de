"""Nothing outlives what owns it: sessions, Ctrl-C, cancellation, garbage collection and forks."""

import asyncio
import gc
import os
import signal
import subprocess
from pathlib import Path

import pytest

import bellglass
from support import output_of, python, wait_until


def test_a_session_keeps_tmp_and_background_processes(sandbox, sleeper):
    with sandbox.session() as session:
        session.run(["sh", "-c", f"echo kept >/tmp/note; nohup {sleeper.command} >/dev/null 2>&1 &"], check=True)
        sleeper.wait_for_start()
        assert session.run(["cat", "/tmp/note"]).stdout == b"kept\n"
        assert sandbox.run(["cat", "/tmp/note"]).returncode == 1
        assert session.alive and sleeper.is_running()
    assert not session.alive and not sleeper.is_running()


def test_a_closed_session_refuses_commands_and_fails_those_that_ran(sandbox, sleeper):
    session = sandbox.session()
    process = session.spawn(sleeper.args)
    session.close()
    session.close()
    assert process.wait() != 0
    with pytest.raises(bellglass.Error, match=r"ended|closed"):
        session.run(["true"])


def test_a_process_keeps_its_session(sandbox):
    process = sandbox.session().spawn(["cat"], stdin=bellglass.PIPE, stdout=bellglass.PIPE)
    gc.collect()
    assert process.communicate(b"still here")[0] == b"still here"


def test_dropping_a_process_ends_it(runner, sleeper):
    process = runner.spawn(sleeper.args)
    process.cycle = process
    sleeper.wait_for_start()
    del process
    gc.collect()
    sleeper.wait_for_end()


def test_dropping_a_session_ends_it(sandbox, sleeper):
    session = sandbox.session()
    session.run(["sh", "-c", f"{sleeper.command} &"])
    sleeper.wait_for_start()
    del session
    sleeper.wait_for_end()


def test_an_exception_in_a_with_block_ends_the_command(runner, sleeper):
    with pytest.raises(KeyError), runner.spawn(sleeper.args) as process:
        raise KeyError
    assert process.returncode == 137


@pytest.mark.parametrize(
    ("wait", "noise"),
    [
        ("sandbox.run(args)", ""),
        ("sandbox.run(args)", "while :; do echo; done &"),
        ("session.run(args)", ""),
        ("(kept := sandbox.spawn(args)).wait()", ""),
        ("(kept := session.spawn(args)).communicate()", ""),
    ],
)
def test_ctrl_c_ends_the_command(sleeper, wait, noise):
    code = f"""
        import signal
        signal.signal(signal.SIGINT, signal.default_int_handler)
        sandbox, args = bellglass.Sandbox(), ["sh", "-c", sys.argv[1]]
        session = sandbox.session()
        try:
            {wait}
        except KeyboardInterrupt:
            print("interrupted", flush=True)
            sys.stdin.read()
    """
    process = python(code, f"{noise} {sleeper.command}", stdin=subprocess.PIPE)
    sleeper.wait_for_start()
    if "spawn" in wait:
        # Between `spawn` and the wait, the interrupt would be the caller's own affair.
        wait_until(lambda: Path(f"/proc/{process.pid}/stat").read_text().rpartition(") ")[2][0] == "S")
    process.send_signal(signal.SIGINT)
    assert process.stdout.readline() == "interrupted\n"
    sleeper.wait_for_end()
    output_of(process)


def test_a_killed_interpreter_leaves_nothing(sleeper):
    process = python("bellglass.Sandbox().run(sys.argv[1:])", *sleeper.args)
    sleeper.wait_for_start()
    process.kill()
    process.communicate()
    sleeper.wait_for_end()


def test_a_fork_cannot_harm_its_parents_commands():
    process = python("""
        sandbox = bellglass.Sandbox(prewarm=1)
        session = sandbox.session()
        pipes = dict(stdin=bellglass.PIPE, stdout=bellglass.PIPE)
        processes = [runner.spawn(["cat"], **pipes) for runner in (sandbox, session)]
        if os.fork() == 0:
            for process in processes:
                process.kill()
                try:
                    process.wait()
                except bellglass.Error:
                    print("refused")
            session.close()
            print(sandbox.run(["echo", "own"]).stdout)
            sys.exit()
        print(os.wait()[1], [process.communicate(b"alive")[0] for process in processes], session.run("true").returncode)
    """)
    assert output_of(process).splitlines() == ["refused", "refused", "b'own\\n'", "0 [b'alive', b'alive'] 0"]


def test_nothing_leaks(runner):
    def exercise():
        runner.run(["cat"], input=b"x")
        runner.run(["no-such-program"])
        runner.spawn(["cat"], stdin=bellglass.PIPE, stdout=bellglass.PIPE).communicate(b"x")
        asyncio.run(runner.run_async(["true"]))

    def descriptors():
        gc.collect()
        return len(os.listdir("/proc/self/fd"))

    exercise()
    before = descriptors()
    for _ in range(10):
        exercise()
    wait_until(lambda: descriptors() <= before)


def test_run_async_takes_what_run_takes(runner, sleeper):
    data = os.urandom(2 << 20)
    assert asyncio.run(runner.run_async(["cat"], input=data)).stdout == data
    assert asyncio.run(runner.run_async(sleeper.args, timeout=0.05)).returncode == 124
    with pytest.raises(bellglass.CommandError):
        asyncio.run(runner.run_async(["false"], check=True))


def test_async_commands_do_not_queue_for_threads(runner, project):
    count = 40  # More than asyncio's pool ever has.
    script = "touch $0; until [ -e go ]; do sleep 0.2; done; echo $0"

    async def main():
        results = asyncio.gather(*(runner.run_async(["sh", "-c", script, str(n)]) for n in range(count)))
        await asyncio.to_thread(wait_until, lambda: len(os.listdir(project)) == count)
        (project / "go").touch()
        return await results

    assert [int(result.stdout) for result in asyncio.run(main())] == list(range(count))


@pytest.mark.parametrize("during_launch", [False, True])
def test_cancellation_ends_the_command(runner, sleeper, during_launch):
    async def main():
        task = asyncio.create_task(runner.run_async(sleeper.args))
        await (asyncio.sleep(0) if during_launch else asyncio.to_thread(sleeper.wait_for_start))
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
        assert not sleeper.is_running()

    asyncio.run(main())
