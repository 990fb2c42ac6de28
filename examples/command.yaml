# Any program that serves the OpenAI API; here, vLLM.
name: vllm
model: Qwen/Qwen3-8B
engine: command
tokenizer: Qwen/Qwen3-8B      # random ids then come from the whole vocabulary

workers:
  server:
    tp: 2                     # GPUs, for the figures per GPU
    command: [vllm, serve, "{model}", --host, "{host}", --port, "{port}", --tensor-parallel-size, 2]
    env:
      VLLM_SERVER_DEV_MODE: 1 # mounts the route below
    cache_reset: /reset_prefix_cache

loads:
  - isl: 1024
    osl: 1024
    concurrency: [4, 16, 64, 256]

  - name: sharegpt            # real conversations, arriving at random
    dataset: sharegpt
    api: chat
    rate: [2, 8]
    num_prompts: 500
    goodput: {ttft_ms: 500, tpot_ms: 50}
