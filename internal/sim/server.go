package sim

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"plateau/internal/openai"
	"plateau/internal/spec"
	"plateau/internal/tokenizer"
)

// CacheResetRoute empties the prefix cache, as it does on vLLM.
const CacheResetRoute = "/reset_prefix_cache"

// Server is the simulator behind the OpenAI API.
type Server struct {
	Config Config
	Model  string
	// Tokenizer counts text. Without one, each word is a token.
	Tokenizer *tokenizer.Tokenizer
	// Role is that of a spec's worker. A router has no engine of its own, but the addresses of workers.
	Role            string
	Prefill, Decode []string
	// OnStep, if set, is told of each iteration.
	OnStep func(Step)

	submit  func(*sequence)
	routing atomic.Bool // the router has reached all its workers
	engine  engine
	readyAt time.Time
	serial  atomic.Int64
}

// Serve answers on the listener until ctx ends or an injected crash strikes.
func (s *Server) Serve(ctx context.Context, listener net.Listener) error {
	s.engine.scheduler, s.engine.arrived = newScheduler(s.Config), make(chan struct{}, 1)
	s.readyAt = time.Now().Add(s.Config.scaled(time.Duration(s.Config.StartDelay)))

	routes := http.NewServeMux()
	routes.HandleFunc("GET /health", func(http.ResponseWriter, *http.Request) {})
	routes.HandleFunc("GET /v1/models", s.models)
	routes.HandleFunc("POST /tokenize", s.tokenize)
	routes.HandleFunc("POST "+openai.CompletionsPath, s.generate)
	routes.HandleFunc("POST "+openai.ChatPath, s.generate)
	work := s.route
	if s.Role != spec.Router {
		work, s.submit, s.engine.onStep = s.engine.run, s.engine.submit, s.OnStep
		routes.HandleFunc("GET /metrics", s.metrics)
		routes.HandleFunc("POST "+CacheResetRoute, s.resetCache)
		routes.HandleFunc("GET "+linkRoute, s.serveLink)
	}
	web := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set(openai.SimulatedHeader, "true")
		if time.Now().Before(s.readyAt) || s.Role == spec.Router && !s.routing.Load() {
			writeError(w, http.StatusServiceUnavailable, errors.New("loading the model"))
			return
		}
		routes.ServeHTTP(w, r)
	})}
	defer web.Close()

	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	ended := make(chan error, 2)
	go func() { ended <- web.Serve(listener) }()
	go func() { ended <- work(ctx) }()
	return <-ended
}

func (s *Server) models(w http.ResponseWriter, _ *http.Request) {
	model := map[string]any{"id": s.Model, "object": "model", "owned_by": "plateau-sim", "max_model_len": s.Config.MaxSeqLen}
	writeJSON(w, http.StatusOK, map[string]any{"object": "list", "data": []any{model}})
}

func (s *Server) metrics(w http.ResponseWriter, _ *http.Request) {
	s.engine.mu.Lock()
	scheduler := s.engine.scheduler
	totals, running, waiting := scheduler.counters, len(scheduler.running), len(scheduler.waiting)
	s.engine.mu.Unlock()
	w.Header().Set("Content-Type", "text/plain; version=0.0.4")
	for _, metric := range []struct {
		name, kind string
		value      int
	}{
		{"num_requests_running", "gauge", running},
		{"num_requests_waiting", "gauge", waiting},
		{"request_success_total", "counter", totals.finished},
		{"prompt_tokens_total", "counter", totals.promptTokens},
		{"generation_tokens_total", "counter", totals.generatedTokens},
		{"prefix_cache_hits_total", "counter", totals.cachedTokens},
		{"spec_decode_num_drafts_total", "counter", totals.drafts},
		{"spec_decode_num_draft_tokens_total", "counter", totals.drafts * s.Config.DraftTokens},
		{"spec_decode_num_accepted_tokens_total", "counter", totals.acceptedTokens},
	} {
		fmt.Fprintf(w, "# TYPE sim:%[1]s %[2]s\nsim:%[1]s %[3]d\n", metric.name, metric.kind, metric.value)
	}
}

func (s *Server) tokenize(w http.ResponseWriter, r *http.Request) {
	var request struct{ Prompt string }
	if readJSON(w, r, &request) {
		ids := s.encode(request.Prompt, true)
		writeJSON(w, http.StatusOK, map[string]any{"count": len(ids), "tokens": ids})
	}
}

func (s *Server) resetCache(w http.ResponseWriter, _ *http.Request) {
	s.engine.mu.Lock()
	idle := s.engine.scheduler.idle()
	if idle {
		s.engine.scheduler.cache.reset()
	}
	s.engine.mu.Unlock()
	writeJSON(w, http.StatusOK, map[string]any{"success": idle})
}

const maxBodyBytes = 64 << 20

func readJSON(w http.ResponseWriter, r *http.Request, into any) bool {
	err := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxBodyBytes)).Decode(into)
	if err != nil {
		writeError(w, http.StatusBadRequest, err)
	}
	return err == nil
}

func writeError(w http.ResponseWriter, status int, err error) {
	writeJSON(w, status, map[string]any{"error": map[string]any{"message": err.Error(), "code": status}})
}

func writeJSON(w http.ResponseWriter, status int, value any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(value) // fails only when the client has gone
}
