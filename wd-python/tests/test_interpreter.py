"""Threads, signals, fork and exit."""

import gzip
import multiprocessing
import re
import sys
import threading
import time
from pathlib import Path

import pytest
from conftest import connect, new_uri, run_python, sample

import wd

FORK = multiprocessing.get_context("fork")
DATA = sample(5 << 20)
PACKED = wd.compress(DATA)
CODEC = wd.Codec()


@pytest.mark.parametrize(
    "call",
    [
        lambda: wd.compress(DATA),
        lambda: wd.compress(DATA[:200_000]),
        lambda: wd.decompress(PACKED),
        lambda: CODEC.compress_batch([DATA[:9000]] * 50),
        lambda: CODEC.decompress_into(PACKED, bytearray(len(DATA))),
        lambda: wd.crc32(DATA),
    ],
)
def test_the_gil_is_released(call):
    """With so long an interval, the other thread runs only when this one lets go."""
    ticks, is_over, interval = [], threading.Event(), sys.getswitchinterval()

    def tick():
        while not is_over.wait(0.0001):
            ticks.append(1)

    sys.setswitchinterval(1000)
    try:
        (thread := threading.Thread(target=tick)).start()
        before, deadline = len(ticks), time.monotonic() + 20
        while len(ticks) == before and time.monotonic() < deadline:
            call()
        assert len(ticks) > before
    finally:
        is_over.set()
        sys.setswitchinterval(interval)
        thread.join()


@pytest.mark.parametrize(
    "call",
    [
        "listener.accept()",
        "wd.Network(peer_timeout=3600).connect(listener.uri)",
        "b.receive(1, bytearray(9))",
        "a.send(1, b'hello')",
        "a.start_send(1, b'hello').wait()",
        # Each of these would take far longer than the script is allowed.
        "wd.compress(text * 1000, level=12)",
        "wd.Codec('zstd', 19).compress_batch([text] * 100_000)",
    ],
)
def test_ctrl_c_is_answered(call):
    script = f"""
        import os, signal, threading, wd
        from conftest import connect, new_uri, sample
        signal.signal(signal.SIGINT, signal.default_int_handler)
        (a, b), listener, text = connect(), wd.Network().listen(new_uri()), sample(1 << 20)
        try:
            threading.Timer(0.7, os.kill, [os.getpid(), signal.SIGINT]).start()
            {call}
        except KeyboardInterrupt:
            print(wd.decompress(wd.compress(b'interrupted')))
    """
    assert run_python(script) == "b'interrupted'\n"


def test_ctrl_c_leaves_a_written_file_valid(tmp_path):
    script = """
        import os, signal, sys, threading, wd
        from conftest import sample
        signal.signal(signal.SIGINT, signal.default_int_handler)
        text = sample(300_000)
        try:
            with wd.open(sys.argv[1], 'wb') as file:
                threading.Timer(0.2, os.kill, [os.getpid(), signal.SIGINT]).start()
                while True:
                    file.write(text)
        except KeyboardInterrupt:
            pass
    """
    run_python(script, tmp_path / "a.gz")
    written = gzip.decompress((tmp_path / "a.gz").read_bytes())
    assert written and (sample(300_000) * (len(written) // 300_000 + 1)).startswith(written)


def test_reading_on_after_a_signal_skips_nothing():
    script = """
        import io, signal, wd
        from conftest import sample
        text = sample(40 << 20)
        packed, is_armed, interrupts = wd.compress(text, level=1), False, 0
        def interrupt(*_):
            global is_armed
            if is_armed:
                is_armed = False
                raise KeyboardInterrupt
        signal.signal(signal.SIGALRM, interrupt)
        signal.setitimer(signal.ITIMER_REAL, 0.001, 0.001)

        file, pieces = wd.open(io.BytesIO(packed)), []
        while not pieces or pieces[-1]:
            try:
                is_armed = True
                # No bytecode runs between the read and keeping its result.
                pieces.extend(map(file.read1, [100_000]))
                is_armed = False
            except KeyboardInterrupt:
                interrupts += 1
        assert interrupts and b''.join(pieces) == text

        file = wd.open(io.BytesIO(packed))
        file.read(1)
        try:
            is_armed = True
            file.read()
        except KeyboardInterrupt:
            try:
                assert file.read() == text[1:]
            except wd.IoError:
                pass
        signal.setitimer(signal.ITIMER_REAL, 0)
    """
    run_python(script)


def test_a_child_cannot_move_its_parents_file(tmp_path):
    (tmp_path / "a.gz").write_bytes(PACKED)

    def child():
        with pytest.raises(wd.UnavailableError, match="forked"):
            file.read()

    with wd.open(tmp_path / "a.gz") as file:
        (process := FORK.Process(target=child)).start()
        process.join()
        assert process.exitcode == 0 and file.read() == DATA


def work(seed):
    pages = [sample(40_000, seed)] * 8
    assert CODEC.decompress_batch(CODEC.compress_batch(pages)) == pages
    return wd.crc32(wd.decompress(wd.compress(DATA, level=1)))


def test_children_of_a_busy_parent_work():
    is_over = threading.Event()

    def keep_busy():
        while not is_over.is_set():
            work(0)

    (thread := threading.Thread(target=keep_busy)).start()
    try:
        with FORK.Pool(2, maxtasksperchild=1) as pool:
            assert pool.map(work, range(12), 1) == [wd.crc32(DATA)] * 12
    finally:
        is_over.set()
        thread.join()


def test_a_child_has_its_own_connections():
    (a, b), network, room = connect(), wd.Network(), bytearray(5)
    listener, received = network.listen(new_uri()), b.start_receive(1, room)

    def child():
        for call in [lambda: a.send(1, b"child"), received.wait, listener.accept]:
            with pytest.raises(wd.UnavailableError, match="forked"):
                call()
        for inherited in [a, b, listener]:
            inherited.close()
        with network.connect(listener.uri) as parent:
            parent.receive(2, back := bytearray(len(DATA)), on_chunk=lambda _: None)
        assert back == DATA

    (process := FORK.Process(target=child)).start()
    with listener.accept(60) as peer:
        peer.send(2, DATA)
    process.join()
    a.send(1, b"older")
    assert (process.exitcode, received.wait().bytes, room) == (0, 5, b"older")


def test_a_callback_that_is_being_collected_is_not_called():
    script = """
        import gc, time, weakref, numpy
        from conftest import connect
        (a, b), seen = connect(), []
        class Job:
            def __init__(self):
                self.is_whole = True
                # The collector does not track an array, so it goes only as the job is taken apart.
                self.array = numpy.zeros(1)
                weakref.finalize(self.array, let_workers_run)
                self.transfers = [b.start_receive(1, bytearray(1), on_chunk=self.note) for _ in range(5)]
            def note(self, _):
                seen.append(getattr(self, "is_whole", False))
        def let_workers_run():
            sends.extend(a.start_send(1, b"x") for _ in range(5))
            time.sleep(0.5)
        sends = []
        Job()
        gc.collect()
        print(seen, len(sends))
    """
    assert run_python(script) == "[] 5\n"


def test_an_interrupted_withdrawal_can_go_on():
    script = """
        import signal, threading, pytest
        from conftest import connect
        (a, b), store, gate, has_begun = connect(), bytearray(1 << 20), threading.Event(), threading.Event()
        a.expose(1, store)
        pulled = b.start_pull(1, bytearray(store), on_chunk=lambda _: (has_begun.set(), gate.wait(60)))
        has_begun.wait(60)
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        with pytest.raises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_REAL, 0.3)
            a.withdraw(1)
        gate.set()
        a.withdraw(1)
        store.clear()
        print(pulled.wait().bytes)
    """
    assert run_python(script) == f"{1 << 20}\n"


def test_a_buffer_that_a_broken_link_may_write_stays_lent(tmp_path, monkeypatch):
    (tmp_path / "faults.yaml").write_text("fault_config:\n  - name: link.quiesce\n")
    monkeypatch.setenv("D_FI_CONFIG", str(tmp_path / "faults.yaml"))
    script = """
        import os, signal, wd, pytest
        listener, room = wd.Network().listen("tcp://127.0.0.1:0"), bytearray(1 << 20)
        if (child := os.fork()) == 0:
            signal.alarm(60)
            peer = wd.Network().connect(listener.uri)
            sent = peer.start_send(1, room)
            peer.send(2, b"")
            sent.wait()
            os._exit(1)
        peer = listener.accept(60)
        peer.receive(2, bytearray())
        os.kill(child, signal.SIGSTOP)
        try:
            os.waitpid(child, os.WUNTRACED)
            received = peer.start_receive(1, room)
            peer.close()
        finally:
            os.kill(child, signal.SIGKILL)
        with pytest.raises(wd.WithheldError):
            received.wait()
        with pytest.raises(BufferError):
            room.clear()
        print("withheld")
    """
    assert run_python(script) == "withheld\n"


@pytest.mark.parametrize("mode", ["wb", "wt"])
def test_a_child_that_exits_leaves_its_parents_file_alone(tmp_path, mode):
    script = f"""
        import os, sys, wd
        line = {'b' if mode == 'wb' else ''}'line\\n'
        with wd.open(sys.argv[1], '{mode}') as file:
            file.write(line * 500_000)
            file.write(line)
            if os.fork() == 0:
                try:
                    file.write(line)
                except wd.UnavailableError:
                    sys.exit(0)
                sys.exit(1)
            assert os.wait()[1] == 0
    """
    run_python(script, tmp_path / "a.gz")
    assert gzip.decompress((tmp_path / "a.gz").read_bytes()) == b"line\n" * 500_001


@pytest.mark.parametrize(
    "call",
    [
        "b.receive(9, bytearray(1))",
        "wd.compress(text * 50, level=12)",
        "b.pull(1, bytearray(len(text)), on_chunk=spin)",
        "pulls.append(b.start_pull(1, bytearray(len(text)), on_chunk=spin))",
        "wd.open(Endless()).read()",
        "wd.open(Endless(), 'wb').flush()",
        "wd.Codec().compress_batch(map(spin, [1]))",
    ],
)
def test_exit_is_clean_with_work_under_way(call):
    script = f"""
        import threading, time, wd
        from conftest import connect, sample
        def spin(*_):
            while True:
                pass
        class Endless:
            read = write = spin
        (a, b), text, pulls = connect(), sample(5 << 20), []
        a.expose(1, text)
        threading.Thread(target=lambda: {call}, daemon=True).start()
        time.sleep(0.5)
        print('ending')
    """
    assert run_python(script) == "ending\n"


def test_the_manuals_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    root = Path(__file__).parents[2]
    pages = [(root / name).read_text() for name in ["README.md", "docs/using/python.md"]]
    examples = re.findall(r"^```python\n(.*?)^```", "".join(pages), re.DOTALL | re.MULTILINE)
    assert examples
    for example in examples:
        exec(example, {})  # noqa: S102
