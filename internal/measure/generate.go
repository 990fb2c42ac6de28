package measure

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"

	"plateau/internal/spec"
	"plateau/internal/store"
	"plateau/internal/workload"
)

// generate makes a load's dataset if the load says how and the file is missing. One that is there is
// the user's, and is used as it is.
func (m *Meter) generate(ctx context.Context, t *spec.Traffic) error {
	if t.Generate == nil {
		return nil
	}
	if _, err := os.Stat(t.DatasetPath); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	lexicon, err := m.lexicon(ctx, tokenizerFiles)
	if err != nil {
		return err
	}
	cfg := workload.Config{
		Dataset: workload.Random, ISL: workload.Exactly(t.Nominal.ISL), OSL: workload.Exactly(t.Nominal.OSL), Text: true,
		Template: workload.Template(t.Generate.ChatTemplate), SpecialOnTop: true, ModelDir: m.Client.Model,
	}
	source, err := m.Shelf.Open(ctx, cfg, lexicon)
	if errors.Is(err, workload.ErrNoEffortText) {
		m.Display.Say("%v, so prompts get the thinking form without that instruction, at the same length", err)
		cfg.Template = workload.DeepSeekV4Template
		source, err = m.Shelf.Open(ctx, cfg, lexicon)
	}
	if err != nil {
		return err
	}
	prompts, err := source.Draw(workload.Draw{Count: t.Generate.Rows})
	if err != nil {
		return err
	}
	m.Display.Say("%s: generating %s", m.Job, t.DatasetPath)
	return store.WriteOnce(t.DatasetPath, func(w io.Writer) error { return workload.Write(ctx, w, t.Dataset, prompts) })
}
