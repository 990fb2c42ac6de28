// Package simulator starts plateau's own simulated engine.
package simulator

import (
	"cmp"

	"go.yaml.in/yaml/v4"

	"plateau/internal/engine"
	"plateau/internal/sim"
	"plateau/internal/spec"
)

const optionsFile = "sim.yaml"

// Plan hands the options over in a file. They are plateau's own keys, so they are checked here.
func Plan(s *spec.Spec) engine.Server {
	w := &s.Workers.Server
	var cfg sim.Config
	s.File.Decode(w.Options, "workers.server.options", &cfg)
	cfg.Check(s.File)
	for i := range s.Loads {
		l := &s.Loads[i]
		if longest, room := l.PrefixLen+l.ISL.Max+l.OSL.Max, min(cfg.MaxSeqLen, cfg.KVTokens); longest > room && room > 0 {
			s.File.Fault(&l.ISL, "requests of %d tokens do not fit the simulator's max_seq_len and kv_tokens, which allow %d", longest, room)
		}
	}
	server := engine.Server{
		Argv: append(engine.Executable(w, engine.Plateau, "sim"),
			"--host", engine.Host, "--port", engine.Port, "--model", cmp.Or(s.ServedModelName, s.Model)),
		Health: "/health", CacheReset: sim.CacheResetRoute, OwnTokenizer: true,
	}
	if s.Tokenizer != "" && s.Tokenizer != spec.ServerTokenizer {
		server.Argv = append(server.Argv, "--tokenizer", s.Tokenizer)
	}
	if w.Options != nil {
		text, err := yaml.Marshal(w.Options)
		if err != nil {
			s.File.Fault(&w.Options, "%v", err)
		}
		server.Files = map[string]string{optionsFile: string(text)}
		server.Argv = append(server.Argv, "--config", engine.Dir+"/"+optionsFile)
	}
	return server
}
