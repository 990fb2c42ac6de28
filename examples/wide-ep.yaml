# TensorRT-LLM's wide-EP sweep for DeepSeek-R1 on GB200: 13 jobs, in the option names of release 1.3.
name: wide-ep
model: nvidia/DeepSeek-R1-0528-FP4-v2
engine: trtllm
tokenizer: model
site:                                   # a site file adds the partition, account, image and mounts
  gpus_per_node: 4
  time: 01:00:00
  segment: true

sweep:                                  # jobs: each row, and every combination of its lists
  - {dep: 8, batch: [1, 64, 1024], slots: 0}
  - {dep: 16, batch: [1, 64, 1024], slots: [0, 256, 288]}
  - {dep: 32, batch: 512, slots: 288}

workers:
  prefill:
    count: ${ceil(dep * batch / 5500)}
    tp: 4
    ep: 4
    attention_dp: true
    options:
      max_batch_size: 4
      max_num_tokens: 4480
      max_seq_len: 1152
      disable_overlap_scheduler: true
      cuda_graph_config: null
      print_iter_log: true
      kv_cache_config: {dtype: fp8, enable_block_reuse: false, free_gpu_memory_fraction: 0.85}
      cache_transceiver_config: &transceiver {backend: UCX, max_tokens_in_buffer: 4608}
  decode:
    tp: ${dep}
    ep: ${dep}
    attention_dp: true
    experts: 256
    eplb_slots: ${slots}
    env: {TRTLLM_MOE_ENABLE_ALLTOALL_WITHOUT_ALLGATHER: 1}
    options:
      max_batch_size: 1024
      max_num_tokens: 1024
      max_seq_len: 2176
      moe_config: {backend: CUTEDSL}    # DEEPGEMM for an FP8 checkpoint; WIDEEP before release 1.3
      cuda_graph_config:
        enable_padding: true
        batch_sizes: [1, 2, 4, 8, 16, 32, 64, 128, 256, 512, 768, 1024, 2048]
      kv_cache_config:
        dtype: fp8
        enable_block_reuse: false
        free_gpu_memory_fraction: "${dep == 8 ? 0.8 : 0.7}"
      cache_transceiver_config: *transceiver

loads:
  - mode: gen_only                      # one round, held back until the decode batch is full
    dataset: sharegpt_fitted            # real text, so that experts are chosen as in real use
    isl: 1024
    osl: 1024
    concurrency: ${dep * batch}
    stream: false
