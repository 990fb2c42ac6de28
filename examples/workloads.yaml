# Other kinds of load, on the simulator with speculation, a stream interval and a prefix cache.
name: workloads
model: demo
engine: sim

workers:
  server:
    options: {draft_tokens: 3, accept_rate: 0.6, stream_interval: 2, prefix_cache: true}

loads:
  - name: spread-lengths
    isl: 200-400
    osl: 32-64
    concurrency: 16
    rounds: 3

  - name: shared-prefix       # four system prompts of 512 tokens, each followed by 64 of its own
    prefix_len: 512
    prefixes: 4
    isl: 64
    osl: 32
    concurrency: 16
    rounds: 3

  - name: bursty-chat         # an open loop: requests arrive whether or not others have finished
    api: chat
    isl: 256
    osl: 32
    rate: 40
    burstiness: 0.5
    num_prompts: 80
    goodput: {ttft_ms: 50, tpot_ms: 10}

  - name: not-streamed
    stream: false
    isl: 256
    osl: 32
    concurrency: 16
    rounds: 3
