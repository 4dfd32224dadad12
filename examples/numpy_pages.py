"""Moves NumPy pages between two processes: a push with a callback for each chunk, then a pull."""

import multiprocessing
import os

import numpy as np
import wd

PAGES, TOKENS, WIDTH = 32, 256, 512
PUSH_KEY, CACHE_KEY, DONE_KEY = 1, 2, 3


def run_worker(uri: str) -> None:
    pages = np.zeros((PAGES, TOKENS, WIDTH), np.float16)
    page_bytes = pages[0].nbytes

    def on_chunk(chunk: wd.Chunk) -> None:
        # The place to start on these pages, such as by copying them to a GPU.
        ready = (chunk.offset + chunk.length) // page_bytes
        print(f"chunk {chunk.number}: {ready} pages are ready")

    with wd.Network().connect(uri) as store:
        store.receive(PUSH_KEY, pages, on_chunk=on_chunk)
        assert all((page == number).all() for number, page in enumerate(pages))

        # One transfer fetches scattered pages into scattered slots.
        wanted, slots = [30, 7, 19], [2, 0, 5]
        ranges = [(page * page_bytes, (page + 1) * page_bytes) for page in wanted]
        store.pull(CACHE_KEY, [pages[slot] for slot in slots], ranges)
        assert pages[slots, 0, 0].tolist() == wanted
        print(f"pulled pages {wanted}")
        store.send(DONE_KEY, b"")


def main() -> None:
    # Any array can be sent. One that lies in a Region saves a copy.
    region = wd.Region(PAGES * TOKENS * WIDTH * 2)
    cache = np.frombuffer(memoryview(region), np.float16).reshape(PAGES, TOKENS, WIDTH)
    for number, page in enumerate(cache):
        page[:] = number

    with wd.Network().listen(f"shm://numpy-pages-{os.getpid()}") as listener:
        process = multiprocessing.Process(target=run_worker, args=(listener.uri,))
        process.start()
        with listener.accept(timeout=30) as worker:
            worker.expose(CACHE_KEY, cache)
            print(worker.send(PUSH_KEY, cache, checksums=True))
            worker.receive(DONE_KEY, bytearray())
    process.join()
    raise SystemExit(process.exitcode)


if __name__ == "__main__":
    main()
