# A sweep on llama.cpp. llama-server must be on PATH, or named in workers.server.command.
name: llama-cpp
model: ggml-org/gemma-3-1b-it-GGUF    # a Hub name, or the path of a GGUF file
engine: llama.cpp

workers:
  server:
    options:                          # llama-server's flags; slots and context are sized to the loads
      threads: 4

loads:
  - isl: 256
    osl: 64
    concurrency: [1, 2, 4, 8]
    rounds: 4
