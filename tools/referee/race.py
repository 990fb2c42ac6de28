#!/usr/bin/env python3
"""Judge plateau, the floor and other load generators in one run, and print Markdown tables.

A peer takes part when its program is named. Every client gets one core and the referee the other.
"""

import argparse
import json
import math
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from judge import HERE, Json, NoResultError, judge, read_result


@dataclass(frozen=True)
class Case:
    streams: int
    rounds: int
    output: int
    gap_ms: int
    # Lengths are uniform from this share of the nominal length up to it.
    shortest: float = 1.0
    prompt: int = 1024
    chat: bool = False
    tls: bool = False

    @property
    def requests(self) -> int:
        return self.streams * self.rounds

    def middle(self, nominal: int) -> int:
        return round(nominal * (1 + self.shortest) / 2)


TOGETHER = [Case(64, 2, 256, 20), Case(1024, 2, 256, 20), Case(4096, 1, 128, 80), Case(16384, 1, 32, 320)]
SHAPES = {
    "together": TOGETHER,
    "spread": [
        Case(64, 10, 40, 20, 0.8),
        Case(1024, 10, 40, 20, 0.8),
        Case(4096, 10, 20, 80, 0.8),
        Case(16384, 10, 15, 320, 0.8),
    ],
    "chat": [replace(case, chat=True) for case in TOGETHER],
    "https": [replace(case, tls=True) for case in TOGETHER],
    "long": [Case(256, 2, 128, 20, prompt=100_000), Case(256, 2, 128, 20, prompt=100_000, chat=True)],
}


@dataclass(frozen=True)
class Client:
    name: str
    command: Callable[[Case], list[str]]
    shapes: tuple[str, ...] = ("together", "spread")
    read: Callable[[Path], Json] = read_result


def serving_flags(case: Case, prompt: int, output: int) -> list[str]:
    backend = "openai-chat" if case.chat else "openai"
    return (
        f"--backend {backend} --base-url {{url}} --model m --dataset-name random --max-concurrency {case.streams} "
        f"--num-prompts {case.requests} --random-input-len {prompt} --random-output-len {output} --ignore-eos "
        "--disable-tqdm --save-result --result-dir {dir} --result-filename result.json"
    ).split()


def read_aiperf(folder: Path) -> Json:
    told = json.loads((folder / "profile_export_aiperf.json").read_text())
    return {
        "completed": told["request_count"]["avg"],
        "total_output_tokens": told["total_osl"]["avg"],
        "mean_ttft_ms": told["time_to_first_token"]["avg"],
        "p99_ttft_ms": told["time_to_first_token"]["p99"],
        "mean_tpot_ms": told["inter_token_latency"]["avg"],
    }


def read_guidellm(folder: Path) -> Json:
    told = read_result(folder)["benchmarks"][0]["metrics"]
    ttft = told["time_to_first_token_ms"]["successful"]
    return {
        "completed": told["request_totals"]["successful"],
        "total_output_tokens": told["output_token_count"]["successful"]["total_sum"],
        "mean_ttft_ms": ttft["mean"],
        "p99_ttft_ms": ttft["percentiles"]["p99"],
        "mean_tpot_ms": told["inter_token_latency_ms"]["successful"]["mean"],
    }


def clients(args: argparse.Namespace, built: Path) -> list[Client]:
    def inferencex(c: Case) -> list[str]:
        return [
            *serving_flags(c, c.prompt, c.output),
            "--random-range-ratio",
            str(c.shortest),
            "--tokenizer",
            args.tokenizer,
        ]

    def vllm_bench(c: Case) -> list[str]:
        spread = (1 - c.shortest) / (1 + c.shortest)
        flags = serving_flags(c, c.middle(c.prompt), c.middle(c.output))
        return [args.vllm_bench, *flags, "--random-range-ratio", str(spread), "--tokenizer", args.tokenizer]

    def aiperf(c: Case) -> list[str]:
        spread = f"--random-corpus-style sglang --random-range-ratio {c.shortest}" if c.shortest < 1 else ""
        flags = (
            f"profile --model m --url {{url}} --endpoint-type completions --streaming --concurrency {c.streams} "
            f"--request-count {c.requests} --num-dataset-entries {c.requests} --isl {c.prompt} --osl {c.output} {spread} "
            "--extra-inputs ignore_eos:true --use-server-token-count --no-gpu-telemetry --no-server-metrics "
            "--ui none --artifact-dir {dir}"
        )
        return [args.aiperf, *flags.split(), "--tokenizer", args.tokenizer]

    def guidellm(c: Case) -> list[str]:
        lengths = ",".join(
            f"{kind}_tokens={c.middle(n)},{kind}_tokens_min={int(n * c.shortest)},{kind}_tokens_max={n}"
            for kind, n in (("prompt", c.prompt), ("output", c.output))
        )
        flags = (
            "run --backend kind=openai_http,target={url},model=m,request_format=/v1/completions "
            f"--profile kind=concurrent,streams={c.streams} --constraint kind=max_requests,count={c.requests} "
            f"--data kind=synthetic_text,{lengths} --output kind=json,path={{dir}}/result.json --disable-console"
        )
        return [args.guidellm, *flags.split(), "--tokenizer", f"kind=huggingface_auto,model={args.tokenizer}"]

    def floor(c: Case) -> list[str]:
        flags = f"-url {{url}} -out {{dir}}/result.json -c {c.streams} -n {c.requests} -o {c.middle(c.output)}"
        return [str(built / "floor"), *flags.split()]

    plateau = [str(built / "plateau"), "bench"]
    field = [
        Client(
            "plateau, ids", lambda c: plateau + serving_flags(c, c.prompt, c.output), ("together", "chat", "https", "long")
        ),
        Client("floor", floor),
    ]
    if args.tokenizer:
        field.insert(0, Client("plateau", lambda c: [*plateau, "--like", "inferencex", *inferencex(c)]))
    if args.vllm_bench:
        field.append(Client("vllm-bench", vllm_bench))
        field.append(Client("vllm-bench, ids", lambda c: [*vllm_bench(c), "--prompt-token-ids"], ("together",)))
    if args.inferencex:
        field.append(Client("InferenceX", lambda c: [*args.inferencex, *inferencex(c)]))
    if args.aiperf:
        field.append(Client("AIPerf", aiperf, read=read_aiperf))
    if args.guidellm:
        field.append(Client("GuideLLM", guidellm, read=read_guidellm))
    return field


FIGURES = {
    "ttft_mean_error_ms": "mean TTFT error, ms",
    "tpot_mean_error_pct": "mean TPOT error, %",
    "cpu_us_per_event": "CPU per event, µs",
    "peak_rss_mib": "peak memory, MiB",
    "startup_s": "first request after, s",
}


def cell(figures: Json | None, key: str) -> str:
    if figures is None:
        return "-"
    value = figures[key]
    digits = min(max(2 - math.floor(math.log10(abs(value) or 1)), 0), 4)
    miscounted = any(told != truth for told, truth in (figures["requests"], figures["tokens"]))
    return f"{value:,.{digits}f}" + (" (miscounted)" if miscounted else "")


def race(shape: str, field: list[Client], limit_s: float) -> None:
    cases = SHAPES[shape]
    results: dict[str, list[Json | None]] = {client.name: [] for client in field if shape in client.shapes}
    for case in cases:
        referee = ["-ttft", "200ms", "-gap", f"{case.gap_ms}ms"] + ["-tls"] * case.tls
        for client in (client for client in field if client.name in results):
            row, figures = results[client.name], None
            if None not in row:  # one that could not finish will not finish more
                try:
                    figures = judge(referee, client.command(case), client.read, limit_s)
                except NoResultError as error:
                    print(str(error)[-400:], file=sys.stderr)
            print(shape, case.streams, client.name, json.dumps(figures), file=sys.stderr, flush=True)
            row.append(figures)
    print(f"\n{shape}\n\n| Figure | Client | " + " | ".join(f"{case.streams:,}" for case in cases) + " |")
    print("|---|---|" + "--:|" * len(cases))
    for key, label in FIGURES.items():
        for i, (name, row) in enumerate(results.items()):
            print(f"| {'' if i else label} | {name} | " + " | ".join(cell(f, key) for f in row) + " |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shapes", nargs="*", default=list(SHAPES), help=", ".join(SHAPES))
    parser.add_argument("--tokenizer", help="a tokenizer's folder, for text prompts; the peers need it")
    parser.add_argument("--vllm-bench", metavar="PROGRAM")
    parser.add_argument("--inferencex", nargs=2, metavar=("PYTHON", "SCRIPT"))
    parser.add_argument("--aiperf", metavar="PROGRAM")
    parser.add_argument("--guidellm", metavar="PROGRAM")
    parser.add_argument("--limit", type=float, default=120, help="seconds after which a client is stopped")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as built:
        subprocess.run(["go", "build", "-o", built, "./cmd/plateau"], cwd=HERE.parent.parent, check=True)
        subprocess.run(["go", "build", "-o", built, "./floor"], cwd=HERE, check=True)
        for shape in args.shapes:
            race(shape, clients(args, Path(built)), args.limit)


if __name__ == "__main__":
    main()
