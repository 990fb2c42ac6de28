package measure

import (
	"cmp"
	"context"
	"maps"
	"time"

	"plateau/internal/load"
	"plateau/internal/openai"
	"plateau/internal/plan"
	"plateau/internal/result"
	"plateau/internal/spec"
	"plateau/internal/workload"
)

const (
	defaultStall = 2 * time.Minute
	// stallPerToken is added to the default for a reply that is not streamed, and so is silent throughout.
	stallPerToken = 250 * time.Millisecond
	// gatedStall is the default behind a fill gate, where no token comes until every prompt is prefilled.
	gatedStall = time.Hour
	// signedGatedStall replaces it where the workers' logs or counters show how the batch fills.
	signedGatedStall = 10 * time.Minute
	// stallSample is how many requests are looked at for the longest reply.
	stallSample = 10_000
	// coldStalls is how many stall times a probe or warm-up may take, since engines compile on first use.
	coldStalls = 5
)

// purpose is why requests are sent.
type purpose int

const (
	timed purpose = iota
	warmingUp
	probing
)

func (m *Meter) send(ctx context.Context, l *plan.Load, w *workload.Workload, why purpose, adjust ...func(*load.Config)) (*result.Trace, error) {
	t := &l.Traffic
	route := openai.CompletionsPath
	if t.API == spec.Chat {
		route = openai.ChatPath
	}
	target, err := m.Server.URL(cmp.Or(t.Endpoint, route))
	if err != nil {
		return nil, InputError{err}
	}
	cfg := load.Config{
		Target:   load.Target{URL: target, Header: m.Server.Header, RequestIDPrefix: m.RequestIDPrefix, Insecure: m.Insecure},
		Format:   m.format(t),
		Requests: w.Requests, Count: w.Count, Prompts: w.Prompts, Concurrency: l.Concurrency,
		Stall: m.stall(t, w), Limit: time.Duration(m.Client.Timeouts.Load), Progress: &load.Progress{}, LastSign: m.LastSign,
	}
	if t.Gated() && m.Client.Timeouts.Stall == 0 {
		cfg.SignedStall = signedGatedStall
	}
	if why == timed {
		cfg.OpenLoop, cfg.KeepText, cfg.AllOrNothing = t.Schedule(l.Rate).OpenLoop(), m.KeepText, t.Gated()
		total := w.Count
		if l.UntilStable != nil {
			total = 0
		}
		defer m.Display.Follow(l.Name, total, cfg.Progress)()
	} else {
		cfg.Stall, cfg.Target.RequestIDPrefix = coldStalls*cfg.Stall, ""
	}
	if why == warmingUp {
		defer m.Display.Follow(l.Name+" (warm-up)", w.Count, cfg.Progress)()
	}
	for _, change := range adjust {
		change(&cfg)
	}
	m.Server.Release()
	if m.Client.Clients > 1 && m.StartClient != nil && why != probing {
		return m.sendShared(ctx, l, why, &cfg)
	}
	return load.Run(ctx, cfg)
}

func (m *Meter) servedName() string { return cmp.Or(m.Client.ServedModelName, m.Client.Model) }

func (m *Meter) format(t *spec.Traffic) openai.Format {
	f := openai.Format{
		Models: t.Adapters, Chat: t.API == spec.Chat, ContentParts: t.ContentParts,
		Stream: t.Stream, IgnoreEOS: t.IgnoreEOS, Extra: map[string]any{},
	}
	if len(f.Models) == 0 {
		f.Models = []string{m.servedName()}
	}
	if t.Temperature != nil {
		f.Extra["temperature"] = *t.Temperature
	}
	maps.Copy(f.Extra, t.ExtraBody)
	return f
}

func (m *Meter) stall(t *spec.Traffic, w *workload.Workload) time.Duration {
	if given := time.Duration(m.Client.Timeouts.Stall); t.Gated() {
		return cmp.Or(given, gatedStall)
	} else if given > 0 || t.Stream {
		return cmp.Or(given, defaultStall)
	}
	longest := 0
	for request := range w.Requests {
		if longest = max(longest, request.OutputTokens); request.Index >= stallSample {
			break
		}
	}
	return defaultStall + time.Duration(longest)*stallPerToken
}
