#!/usr/bin/env python3
"""Run one load generator against the referee and print its cost and its error as JSON.

    judge.py [REFEREE FLAGS] -- CLIENT ARGS...

In ARGS, {url} becomes the referee's address and {dir} an empty folder, where the client must
leave result.json with benchmark_serving's keys. Client and referee get one core each. The
referee's flag -tls is given without a file: the client finds the certificate in SSL_CERT_FILE.
"""

import json
import os
import re
import resource
import signal
import ssl
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

HERE = Path(__file__).resolve().parent
TICK = os.sysconf("SC_CLK_TCK")
LIMIT_S = 900.0
LIMIT_MIB = 16384

Json = dict[str, Any]


class NoResultError(Exception):
    """The client failed, or ran out of time."""


@dataclass
class Cost:
    """What a client's processes used. Each sample is a time and the CPU seconds until then."""

    exit: int
    cpu_s: float
    peak_mib: float
    samples: list[tuple[float, float]]


def on_core(core: int) -> Callable[[], None]:
    def prepare() -> None:
        hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
        os.sched_setaffinity(0, {core})

    return prepare


def group_usage(group: int) -> tuple[float, float]:
    """CPU seconds and resident MiB of all live processes in a process group."""
    cpu = pages = 0
    for stat in Path("/proc").glob("[0-9]*/stat"):
        try:
            fields = stat.read_text().rpartition(")")[2].split()
        except OSError:
            continue
        if int(fields[2]) == group:
            cpu += sum(map(int, fields[11:15]))
            pages += int(fields[21])
    return cpu / TICK, pages * resource.getpagesize() / 2**20


def high_water_mib(pid: int) -> float:
    """The most that a process has had resident. Its rusage would start from the judge's own size."""
    found = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
    return int(found[1]) / 1024 if found else 0.0


def watch(command: list[str], core: int, log: IO[str], env: dict[str, str], limit_s: float) -> Cost:
    client = subprocess.Popen(command, stdout=log, stderr=log, env=env, process_group=0, preexec_fn=on_core(core))
    samples, peak = [(time.time(), 0.0)], 0.0
    while True:
        pid, status, usage = os.wait4(client.pid, os.WNOHANG)
        if pid:
            total = max(usage.ru_utime + usage.ru_stime, samples[-1][1])
            return Cost(os.waitstatus_to_exitcode(status), total, peak, samples)
        cpu, resident = group_usage(client.pid)
        samples.append((time.time(), max(cpu, samples[-1][1])))
        peak = max(peak, resident, high_water_mib(client.pid))
        if samples[-1][0] - samples[0][0] > limit_s or resident > LIMIT_MIB:
            os.killpg(client.pid, signal.SIGKILL)
        time.sleep(0.1)


def read_result(folder: Path) -> Json:
    told: Json = json.loads((folder / "result.json").read_text())
    return told


def judge(
    referee_flags: list[str], client: list[str], read: Callable[[Path], Json] = read_result, limit_s: float = LIMIT_S
) -> Json:
    client_core, referee_core = sorted(os.sched_getaffinity(0))[:2]
    with tempfile.TemporaryDirectory() as tmp:
        binary, out, certificate = Path(tmp, "referee"), Path(tmp, "out"), Path(tmp, "certificate.pem")
        out.mkdir()
        subprocess.run(["go", "build", "-buildvcs=false", "-o", binary, "."], cwd=HERE, check=True)
        secure = "-tls" in referee_flags
        flags = [f"-tls={certificate}" if flag == "-tls" else flag for flag in referee_flags]
        env = {**os.environ, "SSL_CERT_FILE": str(certificate)} if secure else dict(os.environ)
        referee = subprocess.Popen([binary, *flags], stdout=subprocess.PIPE, text=True, preexec_fn=on_core(referee_core))
        try:
            assert referee.stdout
            url = referee.stdout.readline().strip()
            command = [a.replace("{url}", url).replace("{dir}", str(out)) for a in client]
            with open(Path(tmp, "log"), "w+") as log:
                cost = watch(command, client_core, log, env, limit_s)
                log.seek(0)
                tail = log.read()[-2000:]
            trust = ssl.create_default_context(cafile=certificate if secure else None)
            direct = urllib.request.build_opener(urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=trust))
            truth = json.load(direct.open(url + "/truth"))
        finally:
            referee.kill()
            referee.wait()
        try:
            return compare(read(out), truth, cost)
        except (OSError, KeyError, ZeroDivisionError) as error:
            raise NoResultError(f"{tail}\nthe client exited {cost.exit} with no result or no tokens") from error


def compare(told: Json, truth: Json, cost: Cost) -> Json:
    first_request = truth["first_request_unix_ns"] / 1e9
    cpu_before = max((c for t, c in cost.samples if t <= first_request), default=0.0)
    ttft = truth["ttft_from_arrival_ms"]
    return {
        "exit": cost.exit,
        "requests": [told["completed"], truth["requests"]],
        "tokens": [told["total_output_tokens"], truth["tokens"]],
        "peak_concurrency": truth["peak_concurrency"],
        "startup_s": first_request - cost.samples[0][0],
        "cpu_us_per_event": (cost.cpu_s - cpu_before) / truth["events"] * 1e6,
        "peak_rss_mib": cost.peak_mib,
        "events_per_s": truth["events"] / truth["duration_s"],
        "ttft_mean_error_ms": told["mean_ttft_ms"] - ttft["mean"],
        "ttft_p99_error_ms": told["p99_ttft_ms"] - ttft["p99"],
        "tpot_mean_error_pct": (told["mean_tpot_ms"] / truth["tpot_ms"]["mean"] - 1) * 100,
        "referee_late_mean_ms": truth["late_mean_ms"],
    }


def main() -> None:
    if "--" not in sys.argv:
        sys.exit(__doc__)
    split = sys.argv.index("--")
    try:
        figures = judge(sys.argv[1:split], sys.argv[split + 1 :])
    except NoResultError as error:
        sys.exit(str(error))
    print(json.dumps({k: round(v, 4) if isinstance(v, float) else v for k, v in figures.items()}))


if __name__ == "__main__":
    main()
