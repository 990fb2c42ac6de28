{step_ms: 40}
