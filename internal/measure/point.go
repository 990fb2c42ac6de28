package measure

import (
	"os"

	"plateau/internal/plan"
	"plateau/internal/result"
	"plateau/internal/score"
	"plateau/internal/spec"
	"plateau/internal/version"
	"plateau/internal/workload"
)

// templateAllowance is more than the chat templates of Llama, Qwen, DeepSeek and gpt-oss add to a turn.
const templateAllowance = 128

func (m *Meter) intent(l *plan.Load, w *workload.Workload) result.Intent {
	t := &l.Traffic
	intent := result.Intent{
		Requests: w.Count, Concurrency: l.Concurrency, OpenLoop: t.Schedule(l.Rate).OpenLoop(),
		Streaming: t.Stream, IgnoreEOS: t.IgnoreEOS, TokenTolerance: t.TokenTolerance,
		RawRandomPrompts: promptForm(t) == t.Prompts && (t.Dataset == workload.Random || t.Dataset == workload.Mooncake),
		Rehearsal:        m.Rehearsal, GPUs: m.GPUs, Goodput: t.Goodput, Percentiles: t.Percentiles, UntilStable: m.stopTerms(l),
	}
	if t.API == spec.Chat && t.ChatTemplate == "" {
		intent.TemplateAllowance = templateAllowance
	}
	return intent
}

// finish completes a trace with its intent, and scores it.
func (m *Meter) finish(outcome *Outcome, l *plan.Load, w *workload.Workload) *Outcome {
	t, trace := &l.Traffic, outcome.Trace
	form := promptForm(t)
	trace.Intent = m.intent(l, w)
	m.hideSecrets(trace)

	host, _ := os.Hostname() // provenance can do without
	outcome.Point = result.Point{
		Job: m.Job, Load: l.Name, Kind: result.KindServing, Labels: m.Labels, Deployment: m.Deployment, Server: trace.Server,
		Workload: result.Workload{
			Mode: t.Mode, Dataset: t.Dataset, API: t.API, PromptForm: form, Streaming: t.Stream,
			ISL: workload.Range(t.ISL).String(), OSL: workload.Range(t.OSL).String(), PrefixLen: t.PrefixLen,
			Concurrency: l.Concurrency, Rate: l.Rate, Requests: w.Count,
		},
		Provenance: result.Provenance{
			Plateau: version.String(), Engine: m.Engine, Model: m.Client.Model, URL: m.Secrets.Hide(m.Server.Base.String()), Host: host,
			Seed: m.Client.Seed, StartedAt: trace.StartedAt, Clock: trace.Clock, TokensCountedBy: score.CountedBy(trace), Origin: m.Origin,
		},
	}
	outcome.Point.Qualify(form)
	if trace.Simulated {
		outcome.Point.Qualify(result.BasisSimulated)
	}
	if m.Deployment != nil && m.Deployment.PerfectRouting {
		outcome.Point.Qualify(result.BasisPerfectRouting)
	}
	switch m.counter(t) {
	case tokenizerFiles:
		outcome.Point.Provenance.Tokenizer = m.tokenizerName()
	case theServer:
		outcome.Point.Provenance.Tokenizer = spec.ServerTokenizer
	}
	outcome.Point.Metrics, outcome.Point.Verdict = score.Serving(trace)
	if l.UntilStable != nil {
		addStability(&outcome.Point, trace)
	}
	return outcome
}

func promptForm(t *spec.Traffic) string {
	switch {
	case t.API == spec.Chat:
		return spec.Chat
	case t.ChatTemplate != "":
		return "templated"
	}
	return t.Prompts
}

// hideSecrets masks the messages in a trace, since a server may quote a key that it refuses.
func (m *Meter) hideSecrets(trace *result.Trace) {
	hide := func(finding *result.Finding) {
		if finding != nil {
			finding.Message = m.Secrets.Hide(finding.Message)
		}
	}
	hide(trace.EndedEarly)
	for i := range trace.Notes {
		hide(&trace.Notes[i])
	}
	for i := range trace.Records {
		hide(trace.Records[i].Failure)
	}
}
