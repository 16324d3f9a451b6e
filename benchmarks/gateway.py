"""What the gateway adds to a request, and to memory under a long stream."""

import json
import shlex

from .instant_model import task
from .runners import Loopbox
from .tables import header, row

_TIME_REQUESTS = """
import http.client, json, statistics, sys, time
address, task, size, count = sys.argv[1], sys.argv[2], int(sys.argv[3]), int(sys.argv[4])
connection, times = http.client.HTTPConnection(address), []
history = [{"role": role, "content": "x" * 1000} for _ in range(size // 2) for role in ("assistant", "user")]
body = json.dumps({"model": "m", "stream": True, "messages": [{"role": "user", "content": task}, *history]}).encode()
for _ in range(count):
    start = time.perf_counter()
    connection.request("POST", "/v1/chat/completions", body)
    reply = connection.getresponse()
    assert reply.status == 200
    while reply.read(1 << 16):
        pass
    times.append(time.perf_counter() - start)
open("median", "w").write(str(statistics.median(times) * 1000))
"""


def time_gateway(ours: Loopbox) -> None:
    header("Request", "From the host, directly", "From the box", "Added", "Goal")
    for size in (2, 100):
        ours.measure("python", "-c", _TIME_REQUESTS, ours.server.url.removeprefix("http://"), task(1), size, 200)
        direct, (through, _) = float((ours.scratch / "median").read_text()), _through(ours, task(1), size, 200)
        added = through - direct
        row(
            f"{size} kB",
            *(f"{ms:.1f} ms" for ms in (direct, through, added)),
            f"5 ms: {'met' if added < 5 else 'MISSED'}",
        )
    header("Stream", "Peak memory")
    for megabytes in (1, 100, 300):
        row(f"{megabytes} MB", f"{_through(ours, f'stream {megabytes}', 0, 1)[1]:.0f} MiB")


def _through(ours: Loopbox, words: str, size: int, count: int) -> tuple[float, float]:
    agent = shlex.join(["python3", "-c", _TIME_REQUESTS, "127.0.0.1:43129", words, str(size), str(count)])
    measure = ours.measure("loopbox", "run", "Time it", *ours.flags("openai"), "--agent", agent, "--json")
    receipt = json.loads(measure.output[measure.output.index("{\n") :])
    with open(f"{receipt['dir']}/patch.diff") as patch:
        return float(next(line for line in patch if line[0] == "+" and line[1].isdigit())), measure.peak_mib
