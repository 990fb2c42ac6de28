# SGLang with two prefill workers and one decode worker behind its router.
name: sglang
model: Qwen/Qwen3-30B-A3B
engine: sglang
tokenizer: model

workers:
  prefill:
    count: 2
    tp: 2
    options: &shared          # sglang.launch_server's flags
      context_length: 8192
      disaggregation_transfer_backend: nixl
  decode:
    tp: 4
    ep: 4
    attention_dp: true
    options:
      <<: *shared
      max_running_requests: 512

loads:
  - isl: 4096
    osl: 512
    concurrency: [16, 128, 512]
