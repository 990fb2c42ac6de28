# vLLM on one machine, at two sizes.
name: vllm
model: Qwen/Qwen3-8B
engine: vllm
tokenizer: model              # random ids then come from the whole vocabulary

sweep:
  - {tp: [1, 2]}

workers:
  server:
    tp: ${tp}
    options:                  # vllm serve's flags
      max_model_len: 4096
      max_num_seqs: 256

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
