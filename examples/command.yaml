# Any program that serves the OpenAI API. plateau fills in {model}, {host} and {port}.
name: command
model: Qwen/Qwen3-8B
engine: command

workers:
  server:
    tp: 2                     # GPUs, for the figures per GPU
    command: [lmdeploy, serve, api_server, "{model}", --server-name, "{host}", --server-port, "{port}", --tp, 2]
    health: /health

loads:
  - prompts: text             # for a server that takes no token ids
    isl: 1024
    osl: 256
    concurrency: [4, 16, 64]
